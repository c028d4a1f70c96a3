"""What a test's variables stand for, as far as reading can tell."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from elelem.proof.reading.suite.terms import LITERALS, NOTHING, NULL, Term, bound_names, words
from elelem.proof.reading.suite.written_tests import Suite

# A larger value stands in as one opaque term, so that values built from values stay small.
_MAX_SIZE, _MAX_DEPTH = 600, 30
_KEEP_ALL_ROWS = words(
    """enumerate sorted reversed list tuple set frozenset iter into_iter items entries copied
    cloned from freeze"""
)
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Variables:
    """A variable of which nothing is known, such as a parameter, becomes an `unknown` term."""

    def __init__(self, suite: Suite, outer: Variables | None = None, hops: int = 0) -> None:
        self._suite = suite
        self._outer = outer
        self._hops = hops
        self._values: dict[str, Term] = {}

    def inner(self) -> Variables:
        return Variables(self._suite, self, self._hops)

    def bind(self, target: Term, value: Term) -> None:
        self._bind(target, self.resolved(value))

    def bind_unknown(self, target: Term) -> None:
        self._values.update({name: Term("unknown", name) for name in bound_names(target)})

    def bind_arguments(self, parameters: Sequence[Term], call: Term) -> None:
        self.bind_unknown(Term("list", "", parameters))
        given = iter(call.arguments)
        for parameter in (p for p in parameters if p.text not in ("self", "cls")):
            target, default = parameter.parts if parameter.kind == "assign" else (parameter, None)
            if "splat" in target.kind or "rest" in target.kind:
                keywords = (part for part in call.parts if part.kind == "keyword")
                self._bind(target.parts[-1], Term("list", "", [*given, *keywords]))
            elif value := call.keyword(target.text) or next(given, default):
                self._bind(target, value)

    def value_of(self, name: str) -> Term | None:
        variables: Variables | None = self
        while variables and name not in variables._values:
            variables = variables._outer
        return variables._values[name] if variables else self.shared_value(name)

    def shared_value(self, name: str) -> Term | None:
        """The value of a variable of the file, the class or the `describe`."""
        holder = self._suite.holder_of(name)
        if holder is None or self._hops > 3:
            return None
        if holder.values[name].kind == "function" or holder.values[name].path()[0] == "require":
            return None
        if name not in holder.resolved:
            holder.resolved[name] = Term("name", name)  # it may be defined by itself
            value = Variables(holder, None, self._hops + 1).resolved(holder.values[name])
            holder.resolved[name] = Term("unknown", name) if value is NOTHING else value
        return holder.resolved[name]

    def resolved(self, term: Term) -> Term:
        if term.kind == "name":
            value = self.value_of(term.text) or term
            if value.size > _MAX_SIZE or value.depth > _MAX_DEPTH:
                return Term("large", str(value.key))
            # A collection that starts empty is filled by steps that are not followed here.
            is_empty = value.kind in ("list", "record") and not value.parts
            return Term("empty") if is_empty else value
        if not term.parts:
            return term
        if term.kind == "function":
            inner = self.inner()
            for number, name in enumerate(bound_names(term.parts[1])):
                inner._values[name] = Term("unknown", str(number))
            return Term("function", "", [inner.resolved(part) for part in term.parts])
        if term.kind == "member" and term.parts[0].text in ("self", "this", "cls"):
            return Term("unknown", term.text)
        parts = [self.resolved(part) for part in term.parts]
        if term.kind == "record":
            parts.sort(key=lambda part: (part.text, part.parts[0].text if part.parts else ""))
        return term.with_parts(parts)

    def _bind(self, target: Term, value: Term) -> None:
        if target.kind == "name":
            unset = value is NOTHING or value.key == NULL.key
            self._values[target.text] = Term("unknown", target.text) if unset else value
        elif (
            target.kind == "list" and value.kind == "list" and len(value.parts) == len(target.parts)
        ):
            for part, item in zip(target.parts, value.parts, strict=True):
                self._bind(part, item)
        elif target.kind == "record":
            for part in (part for part in target.parts if part.kind == "keyword"):
                self._bind(part.parts[0], Term("member", part.text, [value]))
        else:
            for position, name in enumerate(bound_names(target)):
                self._values[name] = Term("item", str(position), [value])


def rows_of(table: Term, variables: Variables) -> Sequence[Term] | None:
    """The rows of what a loop runs over, or None if they are not written out."""
    if table.kind == "name":
        value = variables.value_of(table.text)
        if value is None or not value.parts:
            return None
        return rows_of(value, Variables(Suite()))
    if table.kind == "member" and table.parts[0].text in ("self", "cls"):
        value = variables.shared_value(table.text)
        return rows_of(value, Variables(Suite())) if value and value.parts else None
    if table.kind in ("list", "record"):
        return table.parts
    if table.callee == "range" and [part.text for part in table.arguments] == ["0"]:
        return ()
    if table.callee in _KEEP_ALL_ROWS and (inner := table.arguments or table.parts[0].parts):
        return rows_of(inner[0], variables)
    if table.callee == "zip":
        columns = [rows_of(column, variables) or () for column in table.arguments]
        rows = [
            Term("list", "", row, row[0].line, row[0].source) for row in zip(*columns, strict=False)
        ]
        return rows or None
    if table.is_operator("+") and len(table.parts) == 2:
        first, second = (rows_of(part, variables) for part in table.parts)
        return None if first is None or second is None else [*first, *second]
    return None


def truth_of(term: Term) -> bool | None:
    """Whether an expression is always true or always false. None if that depends."""
    if term.kind in LITERALS and term.kind != "opaque":
        return term.text not in ("", "0", "false", "null", "undefined")
    if term.kind == "list":
        return bool(term.parts)
    if term.kind != "operator":
        return None
    truths = [truth_of(part) for part in term.parts]
    if term.text in ("not", "false", "true"):
        return None if truths[0] is None else truths[0] == (term.text == "true")
    if term.text in ("and", "or"):
        decisive = term.text == "or"
        return decisive if decisive in truths else None if None in truths else not decisive
    numbers = [number_of(part) for part in term.parts]
    if term.text in _COMPARISONS and len(numbers) == 2:
        first, second = numbers
        if first is not None and second is not None:
            return _COMPARISONS[term.text](first, second)
    return None


def number_of(term: Term) -> float | None:
    try:
        return float(term.text) if term.kind == "number" else None
    except ValueError:
        return None
