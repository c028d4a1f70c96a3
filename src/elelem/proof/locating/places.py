"""The top of the ranking, in words."""

from collections.abc import Iterable

from elelem.proof.check import CheckResult
from elelem.proof.locating.failures import failures_in
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.ranking import rank
from elelem.proof.locating.statements import Statement
from elelem.workspace.paths import Workspace

_PLACES_OFFERED = 5


def places_behind(checked: CheckResult, workspace: Workspace) -> list[str]:
    """For a model that is told of failing tests. Other failures say where they are themselves."""
    if checked.passed or not checked.outcome.with_outcome("failed"):
        return []
    code = ProjectCode(workspace)
    failures = failures_in(checked, checked.traces, code)
    return likeliest_places(rank(failures, checked.traces, code), _PLACES_OFFERED)


def likeliest_places(ranked: Iterable[tuple[Statement, float]], count: int) -> list[str]:
    """One line for each function."""
    firsts: dict[Statement, Statement] = {}
    for statement, _ in ranked:
        if len(firsts) < count:
            firsts.setdefault(statement.whole, statement)
    return [place_of(statement) for statement in firsts.values()]


def place_of(statement: Statement) -> str:
    return f"{statement.file.path}:{statement.line}" + f" ({statement.name})" * bool(statement.name)
