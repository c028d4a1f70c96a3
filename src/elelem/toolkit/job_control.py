"""`jobs`, `output %1`, `wait %1` and `kill %1`, as models write them.

Each call has a new shell, which knows no jobs, so these words are free to address background
commands. They are taken from the start of a line, and bash gets the rest.
"""

import re
from typing import NamedTuple

from elelem.engine.errors import ToolError

_ACTION = r"(?P<action>output|wait|fg|kill)(?: +-[sn] +\w+| +-\w+)?(?: +--)?"
_STEP = re.compile(
    rf"""\s*(?: jobs(?:\ +-l)? | {_ACTION.replace(" ", "[ ]")} (?P<jobs>(?:\ +%[0-9]{{1,9}})+) )
    (?: \ *(?:[12&]?>\ */dev/null | 2>&1) )*
    (?P<may_fail> \ *\|\|\ *(?:true|:) )?
    \ *(?P<then> && | ; | \n | \Z )""",
    re.VERBOSE,
)
_PROBE = re.compile(r"\s*kill +-0 ")


class JobStep(NamedTuple):
    action: str
    numbers: list[int]
    may_fail: bool  # `|| true` follows it
    must_succeed: bool  # `&&` does


def job_steps(command: str) -> tuple[list[JobStep], str]:
    """The steps that a line starts with, and the rest of it."""
    steps, start = [], 0
    while found := _STEP.match(command, start):
        action = "output" if _PROBE.match(found[0]) else found["action"] or "jobs"
        numbers = [int(each) for each in re.findall("[0-9]+", found["jobs"] or "")]
        steps.append(JobStep(action, numbers, bool(found["may_fail"]), found["then"] == "&&"))
        start = found.end()
    rest = command[start:].strip() if steps else command
    if re.search(r"%[0-9]", rest):
        _refuse_jobs_within(rest)
    return steps, rest


def _refuse_jobs_within(command: str) -> None:
    """Bash would find no such job, and the line may well hide its complaint."""
    from elelem.workspace.command_analysis import parse

    if re.search(r"(?<![&>|<])&(?![&>])", command):  # it starts jobs of its own
        return
    for each in parse(command).simple:
        jobs = [word for word in each.words if re.fullmatch("%[0-9]+", word)]
        if jobs and each.words[0] in ("output", "wait", "fg", "kill"):
            raise ToolError(
                f"Not run: `{each.words[0]} {jobs[0]}` works only at the start of a line, and not "
                "in a pipe. Give it a call of its own."
            )
