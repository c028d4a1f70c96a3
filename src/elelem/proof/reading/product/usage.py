"""What a function did with a value before the change: told it apart, or worked on it."""

from collections import Counter, defaultdict

from msgspec import Struct

from elelem.proof.reading.product import branches, tree
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import Value

_LARGEST_FUNCTION = 20_000  # parts
_ARITHMETIC = {"-", "*", "/", "//", "%", "**", "-=", "/=", "//="}
_LOOPS = ("for_statement", "for_in_clause", "for_in_statement", "range_clause")
_BY_LETTER = ("reversed", "sorted", "Counter", "count", "Count", "chars", "rune", "charAt")


class Usage(Struct):
    """Of one expression, in one function."""

    told_apart: set[Value] = set()  # what it is compared with for equality
    bounds: set[Value] = set()  # what it is compared with for order
    divisors: set[Value] = set()
    is_used: bool = False  # for more than to be returned as it is
    is_looked_up: bool = False
    is_quantity: bool = False
    is_taken_apart: bool = False  # as a text is, letter by letter


class OldFunctions:
    def __init__(self, change: ProductChange, file: SourceFile) -> None:
        self._change, self._file = change, file
        self._usages: dict[str, dict[int, Usage]] = {}
        self._is_kept: dict[Part, bool] = {}

    def usage(self, subject: Part) -> Usage:
        name = tree.function_name(subject.function) if subject.function else ""
        if name not in self._usages:
            self._usages[name] = self._read(name)
        return self._usages[name][subject.shape]

    def is_kept(self, function: Part) -> bool:
        """Whether it was only added to, so that any fault in it is still there."""
        if function not in self._is_kept:
            new = _words(function)
            olds = self._file.old_functions.get(tree.function_name(function), ())
            self._is_kept[function] = any(_words(old) <= new for old in olds[:20])
        return self._is_kept[function]

    def _read(self, name: str) -> dict[int, Usage]:
        found: dict[int, Usage] = defaultdict(Usage)
        bodies = (function.child("body") for function in self._file.old_functions.get(name, ()))
        for part in (part for body in bodies if body for part in body.walk(_LARGEST_FUNCTION)):
            found[part.shape].is_used |= not part.is_in(tree.RETURNS | tree.BLOCKS)
            read = branches.case_match if part.kind in branches.CASES else branches.match_in
            if (match := read(self._change, part)) and not match.is_partial:
                found[match.subject.shape].told_apart.update(*match.choices)
            for bound in branches.bounds_in(part):
                found[bound.subject.shape].bounds.add(bound.value)
            if key := _looked_up(part):
                found[key.shape].is_looked_up = True
            if _ARITHMETIC.intersection(part.tokens) and len(part.children) == 2:
                for operand in part.children:
                    found[operand.shape].is_quantity = True
                if part.tokens == ["%"] and part.children[1].value is not None:
                    found[part.children[0].shape].divisors.add(part.children[1].value)
            if text := _taken_apart(part):
                found[text.shape].is_taken_apart = True
        return found


def _words(function: Part) -> Counter[int | str]:
    parts = list(function.walk(_LARGEST_FUNCTION))
    leaves = (part.shape for part in parts if not part.children)
    return Counter([*leaves, *(token for part in parts for token in part.tokens)])


def _looked_up(part: Part) -> Part | None:
    if part.kind in tree.SUBSCRIPTS:
        return part.children[-1]
    return next(iter(tree.arguments(part)), None) if tree.called(part) == "get" else None


def _taken_apart(part: Part) -> Part | None:
    if part.kind in _LOOPS:
        items = part.child("right")
        is_recased = items and tree.called(items).lower() in ("upper", "lower", "tolowercase")
        return tree.receiver(items) if items and is_recased else items
    if part.kind == "slice" and part.parent and part.text == "::-1":
        return part.parent.children[0]
    name, given = tree.called(part), tree.arguments(part) if part.kind in tree.CALLS else []
    if name in _BY_LETTER or (name == "split" and given and given[0].value == ""):
        owner = tree.receiver(part)
        return owner if owner and owner.text != "strings" else next(iter(given), None)
    return None
