"""Parse the global flags, load the plugins, and hand over to a verb."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from elelem.base.deferred_imports import import_deferring

if TYPE_CHECKING:
    from elelem.host.host import Host

_OBJECTS_AT_START_UP = 40_000


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments) == ["--version"]:
        from elelem.base.version import __version__

        print(f"elelem {__version__}")
        return 0
    _mend_streams()
    _postpone_collecting()
    # Even if it was ignored, as after `&`: only then does asyncio turn it into a cancellation.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _as_interrupt)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return _fail("interrupted; `elelem -c` goes on from here", 130)
    except BrokenPipeError:
        return 1
    except Exception as error:
        from elelem.base.user_text import NotUtf8
        from elelem.host.errors import UsageError
        from elelem.host.failures import explain

        return _fail(explain(error), 2 if isinstance(error, UsageError | NotUtf8) else 1)
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # already reported: Python must not try again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _postpone_collecting() -> None:
    """Start-up makes many objects and almost no garbage. A long chat makes plenty."""
    usual = gc.get_threshold()

    def resume(phase: str, info: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(resume)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.callbacks.append(resume)
    gc.set_threshold(_OBJECTS_AT_START_UP)


def _mend_streams() -> None:
    """A closed stream is an empty one, and what the locale cannot spell is escaped."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # in this order, each gets its own descriptor back
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")


def _run(arguments: Sequence[str]) -> int:
    # Requests use libcurl's TLS, so Python's own, a twentieth of start-up, can wait for a user.
    import_deferring("asyncio", ("ssl", "asyncio.sslproto"))
    from elelem.base.long_work import reporting_to
    from elelem.host import flags, logs
    from elelem.host.display.streams import say, stdout_to_stderr
    from elelem.host.host import Host

    given, rest = flags.split(arguments)
    with reporting_to(say), stdout_to_stderr():
        host = Host(defer_plugins=True, **given)
    with reporting_to(say), host:
        logs.start(host.state_dir, host.redact)
        verb = rest.pop(0) if rest and not rest[0].startswith("-") else None
        status = _dispatch(host, verb, rest)
        sys.stdout.flush()
        return status


def _dispatch(host: Host, name: str | None, arguments: list[str]) -> int:
    from inspect import isawaitable

    from elelem.host.display.streams import stdout_to_stderr
    from elelem.host.errors import UsageError

    verb = host.registry.registered("verb").get(name or "chat")
    if not (verb and verb.loads_plugins):  # such a verb loads each --plugin itself, if need be
        with stdout_to_stderr():
            host.load_requested()
    is_at_a_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    opens_chat = name in (None, "chat") and not arguments and is_at_a_terminal
    host.report_notices(trust_is_offered=name == "trust" or opens_chat)
    verbs = host.registry.registered("verb")
    if name is None and arguments[:1] in (["-h"], ["--help"]):
        name, arguments = "help", []
    verb = verbs.get((name or "chat").lower())
    if verb is None and name == "help":
        return _help(host, arguments)
    if verb is None and name in (None, "chat") and host.registry.registered("input"):
        from elelem.host.chat_loop import chat

        return chat(host)
    if verb is None:
        from difflib import get_close_matches

        close = get_close_matches(name or "chat", verbs, 1)
        hint = f"did you mean `elelem {close[0]}`?" if close else "see `elelem --help`"
        if " " in (name or ""):
            hint = 'to send a prompt, use `elelem ask "…"`'
        raise UsageError(f"there is no verb {name or 'chat'!r}; {hint}")
    status = verb.value(arguments)
    if isawaitable(status):
        from elelem.base.threads import run_blocking

        status = run_blocking(status)  # type: ignore[arg-type]
    return int(status or 0)


def _help(host: Host, arguments: list[str]) -> int:
    from elelem.host.flags import global_help

    if arguments:
        return _dispatch(host, arguments[0], ["--help"])
    print("usage: elelem [VERB] [FLAGS] [ARGUMENTS]\n\nA coding agent for the terminal.\n\nverbs:")
    for name, verb in host.registry.registered("verb").items():
        print(f"  {name:<12}{verb.description}")
    print(f"\n{global_help()}")
    print("`elelem VERB --help` explains a verb, and `elelem --version` names this release.")
    print("Exit status: 0 done, 1 error, 2 usage, 3 waiting, 4 failed or suspect, 130 interrupted.")
    return 0


def _as_interrupt(number: int, frame: object) -> None:
    """Wind down as for Ctrl-C, so that the history is valid and no child is left."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        raise KeyboardInterrupt
    handler(signal.SIGINT, None)


def _fail(message: str, status: int) -> int:
    with suppress(OSError):
        print(f"elelem: {message}", file=sys.stderr)
    return status
