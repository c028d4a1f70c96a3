"""One small tree for all four languages, with nothing left in it that a formatter may change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LITERALS = words("string number constant regex opaque")


class Term:
    """A statement or an expression. Equal `key`s mean equal code, wherever it stands.

    | kind | text | parts |
    |---|---|---|
    | name, and each of `LITERALS` | the value | |
    | member, keyword | the name | the object; the value |
    | call | | the callee, then the arguments |
    | operator | such as `==`, `and`, `not` | the operands |
    | list, pair | | the items; the key and the value |
    | assign | | the target, the value |
    | function, class | the name | decorators, parameters or bases, body |
    | if | | condition, block, block |
    | for | | target, what it runs over, block |

    Any other kind is the grammar's own. `source` is the code as it was written, for quoting.
    """

    __slots__ = ("depth", "key", "kind", "line", "parts", "size", "source", "text")

    def __init__(
        self,
        kind: str,
        text: str = "",
        parts: Iterable[Term] = (),
        line: int = 0,
        source: memoryview | None = None,
    ) -> None:
        self.kind = kind
        self.text = text
        self.parts: tuple[Term, ...] = tuple(parts)
        self.line = line
        self.source = source
        self.size: int = 1
        self.depth: int = 1
        self.key: int = hash((kind, text))
        for part in self.parts:
            self.key = hash((self.key, part.key))
            self.size += part.size
            if part.depth >= self.depth:
                self.depth = part.depth + 1

    def with_parts(self, parts: Iterable[Term]) -> Term:
        return Term(self.kind, self.text, parts, self.line, self.source)

    def walk(self) -> Iterator[Term]:
        pending = [self]
        while pending:
            yield (term := pending.pop())
            pending += reversed(term.parts)

    def path(self) -> list[str]:
        """The names along a chain: `a.b(1).c` gives a, b and c."""
        names, term = [], self
        while term.kind in ("member", "call", "await") and term.parts:
            if term.kind == "member":
                names.append(term.text)
            term = term.parts[0]
        names.append(term.text if term.kind == "name" else "")
        return names[::-1]

    @property
    def callee(self) -> str:
        """The last name of what a call calls."""
        if self.kind == "call" and self.parts[0].kind in ("name", "member"):
            return self.parts[0].text
        return ""

    @property
    def arguments(self) -> list[Term]:
        """A call's positional arguments."""
        return [part for part in self.parts[1:] if part.kind != "keyword"]

    def keyword(self, name: str) -> Term | None:
        given = (part for part in self.parts if part.kind == "keyword" and part.text == name)
        return next((part.parts[0] for part in given), None)

    def is_operator(self, *operators: str) -> bool:
        return self.kind == "operator" and self.text in operators

    def holds(self, other: Term) -> bool:
        if self.size <= other.size:
            return self.key == other.key
        return any(term.key == other.key for term in self.walk())

    def literals(self) -> set[str]:
        return {term.text for term in self.walk() if term.kind in LITERALS}

    def quoted(self) -> str:
        written = bytes(self.source[:1000]).decode(errors="replace") if self.source else self.text
        written = " ".join(written.split()).rstrip(";")
        return f"`{written}`" if len(written) <= 100 else f"`{written[:97]}...`"


NOTHING = Term("nothing")
TRUE, FALSE, NULL = (Term("constant", text) for text in ("true", "false", "null"))


def operation(operator: str, *operands: Term) -> Term:
    return Term("operator", operator, operands)


def bound_names(target: Term) -> list[str]:
    """The variables that an assignment's target, or a list of parameters, binds."""
    if target.kind == "name":
        return [target.text]
    if target.kind in ("member", "index", "call"):
        return []
    parts = target.parts[:1] if target.kind == "assign" else target.parts
    return [name for part in parts for name in bound_names(part)]
