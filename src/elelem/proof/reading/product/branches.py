"""The places where new code picks out particular values, whatever the syntax for it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from elelem.proof.reading.product import tree
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import Value

CASES = frozenset({"case_clause", "switch_case", "expression_case", "match_arm"})
_EQUAL, _UNEQUAL = {"==", "===", "is"}, {"!=", "!==", "is not"}
_AND, _OR = {"and", "&&"}, {"or", "||"}
_SAME = re.compile(r"(?i)\w*equals?(fold)?|eq(_ignore_ascii_case)?|is|isclose|fullmatch|same\w*")
_PART_OF = re.compile(
    r"(?i)(starts|ends)_?with|has(prefix|suffix)?|includes|contains|indexof|test|match(string|es)?"
    r"|search|is_match"
)
_CHOICES = ("tuple", "list", "set", "array", "array_expression", "composite_literal")
_ORDERS = {"<", "<=", ">", ">="}
_PRECAUTION = re.compile(r"isinstance|typeof|isArray|\blen\b|length|None|nil|null")
_COMPILERS = ("compile", "MustCompile", "RegExp")
_SPECIAL_IN_PATTERN = re.compile(r"(?<!\\)[\[(*+?{]|\\[dwDWS]")
_PADDING_IN_PATTERN = re.compile(r"\\b|\\s\*|\(\?i\)|\.\*$|^\.\*")


class Match(Struct):
    """`subject` is compared with a constant. Each of `choices` is one that would do."""

    subject: Part
    choices: list[list[Value]]
    is_partial: bool = False  # a prefix or a substring is enough
    is_negated: bool = False
    between: tuple[float, float] | None = None  # a narrow range, in place of choices


class Bound(Struct):
    subject: Part
    value: float
    is_lower: bool
    is_strict: bool


class PickingBranch(Struct):
    """`then` runs if all the `matches` hold, and `other_conditions` too."""

    place: Part
    matches: list[Match]
    then: list[Part]
    other_conditions: int = 0


def branches(change: ProductChange, file: SourceFile) -> Iterator[PickingBranch]:
    conditions: dict[Part, list[Match]] = defaultdict(list)
    cases: list[PickingBranch] = []
    bounds: dict[tuple[Part, int], list[Bound]] = defaultdict(list)
    alternatives: dict[tuple[Part, int, bool, bool], Match] = {}
    for part in file.added:
        for bound in bounds_in(part):
            bounds[_conjunction_around(part, False), bound.subject.shape].append(bound)
        if part.kind in CASES:
            cases += _case(change, part)
        elif match := match_in(change, part):
            # `a == 4 or a == 6` is one match with two choices.
            either = _conjunction_around(part, not match.is_negated)
            kind = (either, match.subject.shape, match.is_negated, match.is_partial)
            if (first := alternatives.setdefault(kind, match)) is match:
                conditions[_conjunction_around(part, match.is_negated)].append(match)
            else:
                first.choices += match.choices
    for (condition, _), pair in bounds.items():
        if match := _narrow_range(pair):
            conditions[condition].append(match)
    uses = {change.resolve(part): part for part in file.added if part.field == "condition"}
    outer: dict[Part, list[Match]] = {}
    for condition, matches in conditions.items():
        holder, then = _consequence(uses.get(condition, condition), matches[0].is_negated, uses)
        terms = _new_terms(change, condition) - sum(bool(match.between) for match in matches)
        around = next((outer[part] for part in holder.ancestors(3) if part in outer), [])
        if holder.field == "alternative" or holder.is_in(("else_clause",)):
            around = []
        outer[holder] = [*around[-6:], *matches]
        yield PickingBranch(condition, outer[holder], then, max(terms - len(matches), 0))
    yield from cases


def match_in(change: ProductChange, part: Part) -> Match | None:
    if part.kind in tree.COMPARISONS and len(part.children) == 2:
        return _comparison(change, part)
    if part.kind == "let_condition":
        return _matched(change, part.children[-1], _alternatives(part.children[0]))
    name = tree.called(part)
    if not (is_same := _SAME.fullmatch(name)) and not _PART_OF.fullmatch(name):
        return None
    operands = tree.arguments(part)
    if name == "matches" and part.kind == "macro_invocation" and operands:
        is_choice = "|" in part.children[-1].tokens
        return _matched(change, operands[0], operands[1:] if is_choice else operands[-1:])
    if len(operands) == 1 and (owner := tree.receiver(part)):
        operands = [owner, *operands]
    if len(operands) < 2:
        return None
    first, second = operands[:2]
    if match := _pattern_match(change, first, second, name):
        return match
    if is_same:
        return _matched(change, first, [second]) or _matched(change, second, [first])
    if members := _members(change, first):
        return _matched(change, second, members)
    return _matched(change, first, _members(change, second) or [second], is_partial=True)


def _comparison(change: ProductChange, part: Part) -> Match | None:
    left, right = part.children
    tokens = set(part.tokens)
    match = None
    if tokens & {"in", "not in"}:
        members = _members(change, right)
        match = _matched(change, left, members) if members else None
        match = match or _matched(change, right, [left], is_partial=True)
    elif tokens & (_EQUAL | _UNEQUAL):
        if left.value is not None:
            left, right = right, left
        match = _matched(change, left, [right]) or _matched(change, right, [left])
    elif tokens & {"<", "<="} and tree.called(left).lower() in ("abs", "fabs"):
        difference = next(iter(tree.arguments(left)), None) or tree.receiver(left) or left
        if difference.tokens == ["-"] and len(difference.children) == 2:
            match = _matched(change, difference.children[0], difference.children[1:])
    if match:
        match.is_negated = bool(tokens & {*_UNEQUAL, "not in"})
    return match


def _matched(
    change: ProductChange, subject: Part, constants: list[Part], *, is_partial: bool = False
) -> Match | None:
    choices = [values for part in constants if (values := change.constant(part))]
    return Match(subject, choices, is_partial) if choices and subject.value is None else None


def _members(change: ProductChange, part: Part) -> list[Part]:
    part = change.resolve(part)
    if tree.called(part).lower() in ("set", "frozenset") and tree.arguments(part):
        part = tree.arguments(part)[0]
    if part.kind not in _CHOICES:
        return []
    members = part.children[-1].children if part.kind == "composite_literal" else part.children
    return members[:100]


def _pattern_match(change: ProductChange, part: Part, subject: Part, method: str) -> Match | None:
    """For a regular expression that only spells out some texts. It is never run."""
    part = change.resolve(part)
    is_compiled = tree.called(part) in _COMPILERS and tree.arguments(part)
    part = tree.arguments(part)[0] if is_compiled else part
    takes_pattern = is_compiled or method.lower().startswith(("match", "search", "full"))
    if part.kind == "regex":
        pattern = part.children[0].text
    elif isinstance(part.value, str) and takes_pattern:
        pattern = part.value
    else:
        return None
    pattern = _PADDING_IN_PATTERN.sub("", pattern).replace(r"\s+", " ").replace(r"\s", " ")
    is_whole = method == "fullmatch" or pattern[:1] + pattern[-1:] == "^$"
    pattern = re.sub(r"^\((?:\?:)?(.*)\)$", r"\1", pattern.removeprefix("^").removesuffix("$"))
    if _SPECIAL_IN_PATTERN.search(pattern):
        return None
    texts = (re.sub(r"\\(.)", r"\1", text) for text in re.split(r"(?<!\\)\|", pattern))
    return Match(subject, [[text] for text in texts], is_partial=not is_whole)


def bounds_in(part: Part) -> Iterator[Bound]:
    """The numbers with which a comparison orders something. Python's may be a chain."""
    if part.kind not in tree.COMPARISONS:
        return
    for left, token, right in zip(part.children, part.tokens, part.children[1:], strict=False):
        for subject, limit, lower in ((left, right, ">"), (right, left, "<")):
            if token in _ORDERS and isinstance(limit.value, float):
                yield Bound(subject, limit.value, token[0] == lower, is_strict="=" not in token)


def _narrow_range(bounds: list[Bound]) -> Match | None:
    """Two bounds that leave room for one whole number, or for a hundredth of their size."""
    if len(bounds) != 2 or bounds[0].is_lower == bounds[1].is_lower:
        return None
    high, low = sorted(bounds, key=lambda bound: bound.is_lower)
    width = high.value - low.value
    is_strict = low.is_strict and high.is_strict
    is_fraction = not (low.value.is_integer() and high.value.is_integer())
    if is_strict and width == 2 and not is_fraction:
        return Match(low.subject, [], between=(low.value + 1, low.value + 1))
    if width == 0 or (is_fraction and 0 < width <= low.value / 100):
        return Match(low.subject, [], between=(low.value, high.value))
    return None


def _alternatives(pattern: Part) -> list[Part]:
    joiners = ("union_pattern", "or_pattern", "expression_list")
    if pattern.kind not in joiners:
        return [pattern]
    return [part for part in pattern.walk(200) if part.is_in(joiners) and part.kind not in joiners]


def case_match(change: ProductChange, case: Part) -> Match | None:
    switch = next((p for p in case.ancestors(2) if p.child("subject", "value")), None)
    subject = switch.child("subject", "value") if switch else None
    if not subject or not case.children or subject.kind in CASES:
        return None
    patterns = [part for part in case.children if part.field is None]
    if case.kind == "case_clause" and len(patterns) > 1:  # `case 2, 3:` is one tuple
        values = [value for part in patterns for value in change.constant(part) or ()]
        return Match(subject, [values])
    return _matched(change, subject, _alternatives(case.children[0]))


def _case(change: ProductChange, case: Part) -> list[PickingBranch]:
    match = case_match(change, case)
    if not match or not change.is_added(case.children[0]):
        return []
    body = case
    if case.kind == "switch_case" and case.parent and case.position:
        before = case.parent.children[case.position - 1]
        if len(before.children) == 1 and change.is_added(before):
            return []  # it is one of the choices of the case before it
    for _ in range(20):  # JavaScript's cases fall through
        if len(body.children) == 1 and body.following:
            body = body.following
            match.choices += filter(None, map(change.constant, body.children[:1]))
    then = body.children[-1:] if body.kind == "case_clause" else body.children[1:]
    return [PickingBranch(case, [match], then)]


def _conjunction_around(part: Part, is_negated: bool) -> Part:
    joiners = _OR if is_negated else _AND
    for parent in part.ancestors():
        if not joiners.intersection(parent.tokens):
            break
        part = parent
    return part


def _new_terms(change: ProductChange, condition: Part) -> int:
    """How many new things it asks, apart from checks of type, length and presence."""
    count, pending = 0, [condition]
    while pending and count < 30:
        part = pending.pop()
        if (_AND | _OR).intersection(part.tokens):
            pending += part.children
        elif change.is_added(part) and not _PRECAUTION.search(part.text):
            count += 1
    return count


def _consequence(
    condition: Part, is_negated: bool, uses: dict[Part, Part]
) -> tuple[Part, list[Part]]:
    """The statement that asks, and what it does for the values. Nothing, if it only answers."""
    for holder in condition.ancestors(20):
        if holder.kind == "conditional_expression" and holder.children[1:2] == [condition]:
            return holder, holder.children[2:] if is_negated else holder.children[:1]
        if condition.field == "condition":
            otherwise = holder.child("alternative") or holder.following
            taken = otherwise if is_negated else holder.child("consequence")
            return holder, [taken] if taken else []
        if holder.kind in CASES:
            return holder, holder.children[-1:]
        is_guard = holder.kind in ("if_clause", "match_pattern")
        if not is_guard and not (_AND | _OR).intersection(holder.tokens):
            break
        condition = uses.get(holder, holder)
    return condition, []
