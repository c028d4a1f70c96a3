"""Ways to run the real program: in the shim's place, before the user's eyes, or silently."""

import contextlib
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import NoReturn

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
_LONGEST_LINE = 1 << 20


def become(argv: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def end_as(status: int) -> NoReturn:
    """A negative status is a signal, which the caller must see as one."""
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def relay(argv: list[str], shown: Callable[[str], str]) -> int:
    """Run it, and print what `shown` makes of each line. Returns its status."""
    is_one_stream = os.path.sameopenfile(1, 2)
    try:
        process = subprocess.Popen(
            argv,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if is_one_stream else subprocess.PIPE,
            close_fds=False,  # make's job server is a pair of inherited descriptors
        )
    except OSError:
        become(argv)
    handlers = {n: signal.signal(n, lambda n, _: process.send_signal(n)) for n in _FORWARDED}
    pipes = {1: process.stdout, 2: process.stderr}
    streams = [_Stream(pipe.fileno(), to, shown) for to, pipe in pipes.items() if pipe]
    while streams and process.poll() is None:
        for stream in select.select(streams, [], [], 0.1)[0]:
            if not stream.pump():
                streams.remove(stream)
    for stream in streams:
        stream.hand_over()
    status = process.wait()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status


class _Stream:
    def __init__(self, source: int, target: int, shown: Callable[[str], str]) -> None:
        self._source, self._target, self._shown = source, target, shown
        self._partial = b""

    def fileno(self) -> int:
        return self._source

    def pump(self) -> bool:
        """False at the end, and if nobody reads on, which the program then finds out for itself."""
        chunk = os.read(self._source, 1 << 20)
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        is_read = self._write([line + b"\n" for line in lines])
        if not chunk or len(self._partial) > _LONGEST_LINE:
            self._flush()
        if not is_read:
            os.dup2(os.open(os.devnull, os.O_RDONLY), self._source)
        return bool(chunk) and is_read

    def hand_over(self) -> None:
        """The program has ended. What it left running keeps its way out, and is not waited for."""
        for _ in range(2):  # what the pipe holds, then its end
            if select.select([self], [], [], 0)[0] and not self.pump():
                return
        self._flush()
        copy = "import os\nwhile data := os.read(0, 65536): os.write(1, data)"
        argv = [sys.executable, "-I", "-S", "-c", copy]
        subprocess.Popen(argv, stdin=self._source, stdout=self._target, stderr=subprocess.DEVNULL)

    def _flush(self) -> None:
        self._write([self._partial] if self._partial else [])
        self._partial = b""

    def _write(self, lines: list[bytes]) -> bool:
        data = os.fsencode("".join(self._shown(os.fsdecode(line)) for line in lines))
        try:
            while data:
                select.select([], [self._target], [])
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(self._target, data) :]
        except OSError:
            return False
        return True


def silently(
    argv: list[str],
    seconds: float,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
) -> tuple[int | None, str]:
    """Its status and all that it printed. No status if it could not start, or ran out of time."""
    import tempfile

    if seconds <= 0:
        return None, ""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=env,
                process_group=0,
            )
        except OSError:
            return None, ""
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return status, os.fsdecode(output.read())


def answer(argv: list[str]) -> str | None:
    """What a query prints, or None if it fails."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return None
    return os.fsdecode(done.stdout) if done.returncode == 0 else None
