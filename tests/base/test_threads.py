import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from elelem.testing import call
from support.engine import auto, on_the_wire, python, results, scripted


@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_blocking_calls_share_a_connection_and_carry_context_variables(serve, inside_a_loop):
    server, who = serve({"text": "ok", "repeat": 3}), contextvars.ContextVar("who")
    request = on_the_wire(server)

    def whoami():
        return who.get()

    def work():
        who.set("me")
        assert [request.run("hi").text for _ in range(3)] == ["ok"] * 3
        assert results(auto(call("whoami"), "ok", tools=[whoami]).run("hi")) == ["me"]

    async def main():
        work()

    asyncio.run(main()) if inside_a_loop else work()
    assert len({each.client_port for each in server.requests}) == 1


def test_threads_share_a_request():
    request = scripted(*[lambda asked: asked.messages[0].text] * 100)
    prompts = [str(n) for n in range(100)]
    with ThreadPoolExecutor(20) as pool:
        assert [each.text for each in pool.map(request.run, prompts)] == prompts


@pytest.mark.parametrize("launch", ["run", "run_in_a_loop"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_run_truthfully_and_the_next_call_works(name, launch):
    printed = python(
        """
        import asyncio, signal, sys, threading
        from elelem import Request
        from elelem.testing import ScriptedDriver, call
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        def hang():
            while not finished.wait(0.3):
                signal.pthread_kill(threading.main_thread().ident, getattr(signal, sys.argv[1]))
                finished.wait(20)
        def heard(at):
            if at.stage == "tool_end":
                finished.set()
                print(at.message.text.split()[0])
        finished = threading.Event()
        driver = ScriptedDriver(call("hang"), "next")
        request = Request(driver, tools=[hang], auto_tools=True, checkpoint=heard)
        def run():
            try:
                request.run("hi")
            except (KeyboardInterrupt, SystemExit) as error:
                print(type(error).__name__)
            print(request.run("again").text)
        def run_in_a_loop():
            async def cell():
                run()
            loop = asyncio.new_event_loop()
            loop.run_until_complete(cell())
            loop.close()
        globals()[sys.argv[2]]()
        """,
        name,
        launch,
    )
    error = "KeyboardInterrupt" if name == "SIGINT" else "SystemExit"
    assert printed.split() == ["Interrupted", error, "next"]


def test_a_forked_child_gets_its_own_connection_and_spares_its_parents(serve):
    server = serve({"text": "ok", "repeat": 3})
    printed = python(
        """
        import os, sys
        from elelem import Request
        from elelem.drivers import OpenAIChat
        request = Request(OpenAIChat(base_url=sys.argv[1]), model="any")
        request.run("before")
        if os.fork() == 0:
            sys.exit(request.run("child").text != "ok")
        print(os.wait()[1], request.run("after").text)
        """,
        server.url,
    )
    before, child, after = (each.client_port for each in server.requests)
    assert printed == "0 ok"
    assert before == after != child
