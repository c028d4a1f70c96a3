"""A Python function that the tests use, and that has yet to be written."""

import re
import textwrap

from msgspec import Struct

from elelem.proof.locating.statements import CodeFile, Statement
from elelem.proof.reading.syntax import text_of
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis

_ERRORS = (
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"'(?P<owner>\w+)' object has no attribute '(?P<name>\w+)'",
)
_TEST_CHARACTERS, _CONTEXT_CHARACTERS = 700, 900


class MissingDefinition(Struct, frozen=True):
    """It belongs after the statement `after`. `what` and `tests` are for the model."""

    name: str
    after: Statement
    what: str
    tests: str

    def candidate(self, written: str) -> Candidate:
        node = self.after.node
        margin = self.after.file.line(self.after.line)[: node.start_point[1]]
        new = ("\n\n" if margin else "\n\n\n") + textwrap.indent(written, margin)
        end = self.after.file.content.find(b"\n", node.end_byte)
        end = node.end_byte if end < 0 else end
        return Candidate(self.after, end, end, new, by_model=True)


def missing_definition(diagnosis: Diagnosis) -> MissingDefinition | None:
    failure, code = diagnosis.failures[0], diagnosis.code
    found = next(filter(None, (re.search(error, failure.message) for error in _ERRORS)), None)
    user = code.file(failure.frames[-1][0]) if failure.frames else None
    if not (found and user) or code.product(user.path):  # then the name is more likely misspelt
        return None
    name, where = found["name"], found.groupdict()
    uses = [line.strip() for line in user.content.decode(errors="replace").split("\n")]
    tests = "\n".join(line for line in uses if f"{name}(" in line and not line.startswith("def "))
    for file in filter(None, map(code.product, code.paths)) if tests else ():
        if last := _last_statement(file, where.get("module"), where.get("owner")):
            around = last.parent.node if last.parent else file.root
            context = text_of(around)[:_CONTEXT_CHARACTERS].rpartition("\n")[0]
            what = f"the function `{name}`, which is missing from:\n```python\n{context}\n```"
            return MissingDefinition(name, last, what, tests[:_TEST_CHARACTERS])
    return None


def _last_statement(file: CodeFile, module: str | None, owner: str | None) -> Statement | None:
    dotted = "." + file.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    is_there = (
        dotted.endswith(f".{module}") if module else f"class {owner}".encode() in file.content
    )
    if not (is_there and file.language == "python" and file.root):
        return None
    body = file.root if module else None
    for statement in () if module else file.within(file.root):
        if text_of(statement.node.child_by_field_name("name")) == owner:
            body = statement.node.child_by_field_name("body")
    statements = map(file.around, body.named_children if body else ())
    inside = [s for s in statements if s and s.node.parent == body and not s.is_a_test]
    return inside[-1] if inside else None
