"""Small, general changes to a statement, which cost no tokens.

Each kind of change has a likelihood, which orders the tries and chooses among those that pass.
"""

from collections.abc import Iterator, Sequence

from elelem.proof.locating.statements import Statement
from elelem.proof.runners.python_traces import FailingTrace
from elelem.repair.candidates import Candidate
from elelem.repair.mutations import expressions, literals, names, operators, statements
from elelem.repair.mutations.scope import Scope

_KINDS = (operators, literals, names, expressions, statements)
_IMPORTS = ("import_statement", "import_from_statement", "import_declaration", "use_declaration")
_USUAL_NODES, _MOST_NODES = 80, 3000


class Mutator:
    def __init__(self, failures: Sequence[FailingTrace]) -> None:
        self._failures = failures
        self._scopes: dict[Statement, Scope] = {}

    def changes_to(self, statement: Statement, least: float = 0) -> Iterator[Candidate]:
        is_blamed = any((statement.file.path, statement.line) in f.frames for f in self._failures)
        if statement.node.type in _IMPORTS and not is_blamed:
            return
        if statement.whole not in self._scopes:
            self._scopes[statement.whole] = Scope(statement.whole, self._failures)
        scope, content = self._scopes[statement.whole], statement.file.content
        scope.focus_on(statement)
        nodes = [node for node in statement.own_nodes[:_MOST_NODES] if scope.has_effect(node)]
        share = min(1, _USUAL_NODES / max(len(nodes), 1))  # a long table has many places to err
        best: dict[tuple[int, int, str], float] = {}
        for node in nodes:
            for kind in _KINDS:
                for start, end, new, likelihood in kind.changes(node, scope):
                    if likelihood >= least and new.encode() != content[start:end]:
                        best[start, end, new] = max(best.get((start, end, new), 0), likelihood)
        for (start, end, new), likelihood in best.items():
            fit = scope.fit(content[start:end].decode(errors="replace"), new)
            yield Candidate(statement, start, end, new, likelihood * fit * share**0.5)
