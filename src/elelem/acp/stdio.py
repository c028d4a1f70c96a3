"""The connection to the editor, on descriptors that nothing else in the process can reach."""

import asyncio
import os
import stat
import sys
from typing import Any, cast

from acp.core import AgentSideConnection

from elelem.acp.agent import EditorAgent
from elelem.host.errors import UsageError
from elelem.host.host import Host

_LAST_ANSWERS_SECONDS = 0.05  # for requests that came just before the end of the input


async def serve(host: Host) -> None:
    reader, writer = await _take_stdio()
    agent = EditorAgent(host)
    connection = AgentSideConnection(
        cast(Any, agent), writer, reader, listening=False, observers=[agent.observe]
    )
    try:
        await connection.listen()
        await asyncio.sleep(_LAST_ANSWERS_SECONDS)
    finally:
        await connection.close()
        await agent.aclose()


async def _take_stdio() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """From here on, plugins and child processes read nothing, and print to stderr."""
    modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise UsageError(
            "`elelem acp` is for an editor to start, with pipes as stdin and stdout; "
            "to chat in a terminal, run `elelem`"
        )
    incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr

    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), incoming)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing
    )
    transport.set_write_buffer_limits(0)  # a message that has been sent is in the pipe
    return reader, asyncio.StreamWriter(transport, protocol, None, loop)
