"""Results, failures and trace files, as `run` gives them."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from elelem.agentlang import AgentLangError, ProgramError, Trace
from elelem.agentlang.values import redacted
from elelem.base.text import counted
from elelem.errors import ElelemError
from elelem.host.display.streams import say
from elelem.host.errors import HostError, UsageError
from elelem.host.host import Host
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.writing.whole import save


def print_result(value: Any) -> None:
    print(json.dumps({"result": value}, indent=2))


def guarded(work: Callable[[], int | None]) -> int:
    """The exit status of `work`, with any failure reported on stderr."""
    sys.set_int_max_str_digits(0)  # a Number is an integer of any size
    try:
        return work() or 0
    except UsageError:
        raise
    except ProgramError as error:
        found = counted(len(error.diagnostics), "error")
        say(f"Execution error: {error.diagnostics[0].file} has {found}\n{error}")
    except (AgentLangError, ElelemError, WorkspaceError) as error:
        say(f"Execution error: {error}")
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    return 1


def write_trace(host: Host, path: str, trace: Trace, title: str) -> None:
    """A timeline if the path ends in .html, else JSON."""
    # Keys are blanked before values are cut or escaped, which would disguise them.
    trace = Trace(replace(each, data=redacted(each.data, host.redact)) for each in trace.events[:])
    if path.lower().endswith((".html", ".htm")):
        text = trace.as_html(host.redact(title))
    else:
        text = json.dumps(trace.as_json(), indent=2) + "\n"
    try:
        save(Path(path), text.encode())
    except OSError as error:
        raise HostError(f"cannot write the trace to {path}: {error.strerror}") from None
