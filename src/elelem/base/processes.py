"""Run another program and hear it line by line. However the run ends, its whole tree ends."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from elelem.base.threads import to_the_end

LINE_LIMIT = 64 << 20  # an event can hold a whole file; a longer line is skipped
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))

Listener = Callable[[str], object]  # returning True stops the program


async def run_program(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str = "",
    on_stdout: Listener,
    on_stderr: Listener,
) -> int:
    """Returns the exit status."""
    theirs, ours = os.pipe()
    with open(theirs, "rb"), open(ours, "wb") as lifeline, tempfile.TemporaryFile() as text:
        text.write(stdin.encode(errors="replace"))
        text.seek(0)
        starting = asyncio.create_subprocess_exec(
            *(*_SUPERVISOR, str(theirs), *command),
            cwd=cwd,
            env={**env, "PWD": str(cwd)},  # OpenCode believes PWD over its real directory
            stdin=text,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=[theirs],
            start_new_session=True,
            limit=LINE_LIMIT,
        )
        process = await to_the_end(starting)  # cancelled here, asyncio would kill the supervisor

        async def hear(stream: asyncio.StreamReader | None, listener: Listener) -> None:
            assert stream is not None
            while not stream.at_eof():
                try:
                    line = await stream.readline()
                except ValueError:
                    continue
                heard = line and not lifeline.closed
                if heard and listener(line.decode(errors="replace").rstrip("\r\n")) is True:
                    lifeline.close()

        hearing = asyncio.gather(hear(process.stdout, on_stdout), hear(process.stderr, on_stderr))
        try:
            await asyncio.shield(hearing)
            return await process.wait()
        finally:
            lifeline.close()
            # The time limit is for a process out of the supervisor's reach that holds a pipe.
            ending = asyncio.gather(hearing, process.wait(), return_exceptions=True)
            await to_the_end(asyncio.wait([ending], timeout=8))
