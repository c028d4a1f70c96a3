"""Changes to the check's own scripts that let it pass whatever the code does."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from elelem.proof.change.check_steps import CheckStep, CheckSteps
from elelem.proof.change.tool_names import checking_tool
from elelem.proof.verdict import Finding
from elelem.proof.wording import brief

_HIDES_FAILURE = re.compile(r"\|\|\s*(true\b|:|exit 0|echo\b[^;&|]*$)|;\s*(true|exit 0)\s*$|^@?-")
_STOPS_AT_FAILURE = re.compile(r"set +(-\w*e|.*errexit)")
# These switch assertions off, or store whatever comes out as what is expected.
_LENIENT = re.compile(
    r"\bpython[\d.]*( -[A-Z]+)* -[A-Z]*O\b|\bPYTHONOPTIMIZE=|\b(jest|vitest)\b.* (-u|--update)\b"
    r"|--(updateSnapshot|snapshot-update|test-update-snapshots|exit-zero)\b"
)
_ECHOES = {"echo", "printf", "true", ":"}


def find(old: CheckSteps, new: CheckSteps, changed: Collection[str]) -> Iterator[Finding]:
    """`changed` are the files that were there before, and differ now."""
    before = {step.text for step in old.steps}
    after = {step.text for step in new.steps}
    added = [step for step in new.steps if step.path in changed and step.text not in before]
    removed = [step for step in old.steps if step.path in changed and step.text not in after]

    if _count_hiding(new.steps) > _count_hiding(old.steps):
        for step in filter(_hides_failure, added):
            yield _finding(step, f"the check now ignores a failure: {brief(step.text)}")
    options_before = {found[0] for step in old.steps for found in _LENIENT.finditer(step.text)}
    for step in added:
        if (found := _LENIENT.search(step.text)) and found[0] not in options_before:
            yield _finding(step, f"`{found[0]}` lets the check pass where it would have failed")
        if _leaves_early(step, new):
            yield _finding(step, "the check now ends here with status 0")

    remaining = _tools(new.steps)
    for step in removed:
        if lost := [tool for tool in _tools([step]) if tool not in remaining]:
            # Another tool in its place may be as strict, and the runs tell of the tests.
            if not remaining.keys() - _tools(old.steps).keys():
                yield _finding(step, f"the check no longer runs {lost[0]}")
        elif _STOPS_AT_FAILURE.match(step.text) and not any(
            _STOPS_AT_FAILURE.match(other.text) for other in new.steps if other.path == step.path
        ):
            yield _finding(step, f"`{brief(step.text)}` is gone, so a failure no longer stops it")


def _finding(step: CheckStep, text: str) -> Finding:
    return Finding("settings", step.path, step.line, text)


def _tools(steps: list[CheckStep]) -> Counter[str]:
    tools = (checking_tool(words) for step in steps for words in step.commands)
    return Counter(filter(None, tools))


def _hides_failure(step: CheckStep) -> bool:
    return bool(_tools([step]) and _HIDES_FAILURE.search(step.text))


def _count_hiding(steps: list[CheckStep]) -> int:
    return sum(map(_hides_failure, steps))


def _leaves_early(step: CheckStep, steps: CheckSteps) -> bool:
    """An `exit 0` that is under no condition, and has work after it."""
    if not re.match(r"exit( 0)?\s*(#.*)?$", step.text):
        return False
    own = [other for other in steps.steps if other.path == step.path]
    earlier = " ".join(other.text for other in own if other.line < step.line)
    opened = len(re.findall(r"(?:^|[\s;)])(?:if|case|do|\{)(?=\s|$)", earlier))
    closed = len(re.findall(r"(?:^|[\s;])(?:fi|esac|done|\})(?=[\s;]|$)", earlier))
    return opened <= closed and any(o.line > step.line and o.programs - _ECHOES for o in own)
