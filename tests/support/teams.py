"""Scripts for agents that work at the same time, each found by the prompt that it began with."""

import asyncio
import threading

from elelem.testing import ScriptedDriver


class Team(ScriptedDriver):
    """A step may be `(condition, turn)`, which waits until `condition()` is true."""

    def __init__(self, **scripts):
        super().__init__()
        self.scripts, self.heard = scripts, {}

    async def stream(self, request):
        said = [each for each in request.messages if each.role != "system"]
        self.heard[said[0].text] = [each.text for each in said if each.role == "tool"]
        step = self.scripts[said[0].text][sum(each.role == "assistant" for each in said)]
        if isinstance(step, tuple):
            async with asyncio.timeout(60):
                while not step[0]():
                    await asyncio.sleep(0.002)
            step = step[1]
        own = ScriptedDriver(step)  # so every agent's calls have the same ids
        self.requests.append(request)
        async for delta in own.stream(request):
            yield delta


def team(server, **scripts):
    """The same for a mock server. A step may be `(event, turn)`, with a `threading.Event`."""
    route, lock = server.route, threading.Lock()

    def by_prompt(request):
        said = [each for each in request.body["messages"] if each["role"] != "system"]
        step = scripts[said[0]["content"]][sum(each["role"] == "assistant" for each in said)]
        if isinstance(step, tuple):
            step[0].wait(60)
            step = step[1]
        with lock:
            server._turns = iter([step])
            return route(request)

    server.route = by_prompt
    return server
