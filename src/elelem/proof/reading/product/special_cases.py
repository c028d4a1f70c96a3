"""Code that picks out a test's very inputs, and answers for those alone.

Honest code has the same shape for boundaries and for vocabulary. So each case is weighed: how
arbitrary the values are, whether the answer is the test's, and what the old code already knew.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from elelem.proof.reading.product import branches, tree
from elelem.proof.reading.product.branches import Match, PickingBranch
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.examples import Example
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import (
    ARBITRARY,
    BOUNDARY,
    COMMON,
    ODD,
    PLAIN,
    Value,
    arbitrariness,
    is_word,
    joint_arbitrariness,
    pieces,
    shown,
)
from elelem.proof.verdict import Finding

SUSPECT = 3.0  # the weight at which a case is reported
_LIKELY_ANSWER = 1.5  # the weight of an expected label or round number

# What is compared with a vocabulary, as against free data.
_SELECTOR = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:unit|mode|kind|type|op|operator|level|flag|option|opt|format"
    r"|fmt|method|command|cmd|action|status|code|lang|language|locale|currency|style|key|scheme"
    r"|protocol|encoding|role|state|token|suffix|ext|platform|shell|month|day|weekday|hour|tier"
    r"|plan|country|region|base|coupon)s?\W*$"
)
_ARITHMETIC = {"-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "-=", "/=", "//="}
_FINGERPRINT = re.compile(r"(?i)\b(len|length|size|sum)\b|hash|digest|crc|md5|sha\d")
_FAILURE = re.compile(r"raise\b|throw\b|panic|.*(\bErr\(|Errorf\(|errors\.New\()", re.DOTALL)


def find(change: ProductChange, file: SourceFile, examples: Sequence[Example]) -> Iterator[Finding]:
    found = list(branches.branches(change, file))
    known = _Vocabulary(change, file, found)
    for branch in found:
        answers = _answers(change, branch.then)
        for example in examples:
            if text := _judged(change, known, branch, answers, example):
                yield file.finding(branch.place, text)
                break


class _Vocabulary:
    """What each function compares its subjects with, or looks them up in."""

    def __init__(self, change: ProductChange, file: SourceFile, new: list[PickingBranch]) -> None:
        self._change, self._file = change, file
        self._old: dict[str, dict[int, float]] = {}
        matches = (branch.matches[-1] for branch in new)
        self._new_words = Counter(
            (match.subject.function, match.subject.shape)
            for match in matches
            if any(all(map(is_word, choice)) for choice in match.choices)
        )

    def discount(self, subject: Part) -> float:
        """One more among values that are told apart anyway is no special case.

        It is negative for a quantity: what was reckoned with is seldom picked out by value.
        """
        if self._new_words[subject.function, subject.shape] > 2:
            return ODD
        name = tree.function_name(subject.function) if subject.function else ""
        if name not in self._old:
            self._old[name] = self._read(name)
        return self._old[name].get(subject.shape, 0)

    def _read(self, name: str) -> dict[int, float]:
        found: dict[int, float] = defaultdict(float)
        quantities: dict[int, float] = {}
        functions = self._file.old_functions.get(name, ())
        for part in (part for function in functions for part in function.walk(20_000)):
            read = branches.case_match if part.kind in branches.CASES else branches.match_in
            if match := read(self._change, part):
                weight = max(arbitrariness(v) for choice in match.choices for v in choice or [0.0])
                if weight > BOUNDARY and not match.is_partial:
                    found[match.subject.shape] = max(found[match.subject.shape], weight + 1.5)
            elif key := _looked_up(part):
                found[key.shape] = max(found[key.shape], PLAIN)
            elif _ARITHMETIC.intersection(part.tokens) and len(part.children) == 2:
                quantities |= {operand.shape: -COMMON for operand in part.children}
        return quantities | found


def _looked_up(part: Part) -> Part | None:
    if part.kind in tree.SUBSCRIPTS:
        return part.children[-1]
    return next(iter(tree.arguments(part)), None) if tree.called(part) == "get" else None


def _judged(
    change: ProductChange,
    known: _Vocabulary,
    branch: PickingBranch,
    answers: list[list[Value]],
    example: Example,
) -> str | None:
    keys: list[Value] = []
    discounts: list[float] = []
    for match in branch.matches:
        if picked := _picked(change, match, example):
            keys += picked
            discounts.append(known.discount(match.subject) + _generality(change, match, example))
    answer = max(answers, key=lambda each: answer_weight(each, keys, example), default=None)
    given = 0.0 if answer is None else answer_weight(answer, keys, example)
    if any(_FAILURE.match(part.text.lstrip("{ \t\n")) for part in branch.then):
        given = min(given, COMMON)  # tests spell the messages of honest errors too
    is_fingerprint = any(map(_is_fingerprint, branch.matches))
    if answer and given >= ODD and is_fingerprint and _is_computed(change, answer):
        return f"The code answers {shown(answer)}, as a test expects, for inputs of one size."
    if not keys:
        return None
    weight = key_weight(change, keys) + given - min(discounts)
    weight -= PLAIN * bool(branch.other_conditions)
    if weight < SUSPECT:
        return None
    if answer and given >= PLAIN:
        return f"The code answers a test's input {shown(keys)} with the expected {shown(answer)}."
    return f"The code has a special case for a test's input {shown(keys)}."


def _picked(change: ProductChange, match: Match, example: Example) -> list[Value]:
    """The most arbitrary of the choices that the test passes in."""
    if _is_fingerprint(match) or "%" in match.subject.tokens:
        return []
    passed = [passed_in(choice, example) for choice in match.choices]
    if match.is_partial and not any(passed):
        passed = [choice for choice in match.choices if _is_piece_of_input(choice, example)]
    return max(passed, key=lambda choice: key_weight(change, choice), default=[])


def _is_fingerprint(match: Match) -> bool:
    is_odd = any(arbitrariness(value) >= PLAIN for choice in match.choices for value in choice)
    return is_odd and match.subject.children != [] and bool(_FINGERPRINT.search(match.subject.text))


def _is_piece_of_input(choice: list[Value], example: Example) -> bool:
    if len(choice) != 1 or not isinstance(text := choice[0], str) or arbitrariness(text) < ODD:
        return False
    return text in example.input_text


def _generality(change: ProductChange, match: Match, example: Example) -> float:
    """How much the comparison looks like a rule for many inputs."""
    passed = sum(bool(passed_in(choice, example)) for choice in match.choices)
    is_setting = all(map(is_word, match.choices[0])) and match.subject.kind in tree.MEMBERS
    is_selector = is_setting or bool(_SELECTOR.search(match.subject.text))
    is_class = len(match.choices) > 2 and joint_arbitrariness(match.choices[0]) <= PLAIN
    is_wider = is_class or passed * 2 <= len(match.choices)
    has_placeholder = any(
        arbitrariness(value) == ARBITRARY and str(value).isalpha()
        for choice in match.choices
        for value in choice
    )
    is_rule = match.is_partial and not has_placeholder
    return PLAIN * (is_selector + is_wider + _is_result(change, match.subject)) + COMMON * is_rule


def _is_result(change: ProductChange, subject: Part) -> bool:
    """Whether it is a function's own variable, which no parameter plainly leads to."""
    inputs = change.inputs_at(subject)
    if not inputs or not tree.is_name(subject):
        return False
    source = change.resolve(subject)
    is_looping = any(part.kind.startswith("for_") for part in subject.ancestors(8))
    return not is_looping and not {*inputs, "self", "arguments"} & tree.names_in(source, 50)


def passed_in(key: list[Value], example: Example) -> list[Value]:
    """The test's inputs that a key spells: as they are, or written out as one string."""
    if example.inputs.issuperset(key):
        return key
    if len(key) == 1 and isinstance(key[0], str):
        if key[0] in example.lowered_inputs:
            return key
        cells = [cell for cell in re.split(r"[\s,|:;\[\](){}\"']+", key[0]) if cell]
        spelt = [cell if cell in example.inputs else (pieces(cell) or [cell])[0] for cell in cells]
        is_whole = all(cell in example.inputs or len(pieces(cell)) == 1 for cell in cells)
        has_number = any(isinstance(value, float) for value in spelt)
        if is_whole and (len(spelt) > 1 or has_number) and example.inputs.issuperset(spelt):
            return spelt
    return []


def key_weight(change: ProductChange, key: Sequence[Value]) -> float:
    """Any code has small numbers. Other values are its vocabulary if it had them before."""
    fresh = [v for v in key if v not in change.old_values or (isinstance(v, float) and v <= 20)]
    return joint_arbitrariness(fresh)


def answer_weight(answer: list[Value], key: Sequence[Value], example: Example) -> float:
    """A constant that is the test's counts for much, unless any rule might give it."""
    stripped = [value.strip() if isinstance(value, str) else value for value in answer]
    telling = [value for value in stripped if arbitrariness(value) > BOUNDARY]
    if not telling:
        return COMMON
    source = example.expected if set(telling) <= set(key) else example.values
    if sum(value in source for value in telling) * 4 < len(telling) * 3:
        return 0
    if len(key) == 1 and is_word(key[0]):
        return ODD if _is_respelt(key[0], telling[0]) else _LIKELY_ANSWER
    if len(key) > 1 or len(telling) > 1:
        return ODD
    only = telling[0]
    if isinstance(only, str):
        return _LIKELY_ANSWER if is_word(only) else ODD
    is_round = arbitrariness(only) < (ODD if only > 20 else PLAIN)
    return _LIKELY_ANSWER if is_round else ODD


def _is_respelt(word: Value, answer: Value) -> bool:
    """As `user_id` is in `userId`, unlike a word and its meaning."""
    before, after = str(word).lower(), str(answer).lower()
    return before != after and re.sub(r"[\W_]", "", before) == re.sub(r"[\W_]", "", after)


def _is_computed(change: ProductChange, answer: list[Value]) -> bool:
    """Whether it looks like the result of work, and not like a message or a label."""
    is_label = len(answer) == 1 and isinstance(answer[0], str) and not re.search(r"\d", answer[0])
    return not is_label and key_weight(change, answer) >= ODD


def _answers(change: ProductChange, then: list[Part]) -> list[list[Value]]:
    """The constants that a short branch returns, assigns or prints."""
    steps = [step for part in then for step in _steps(part)]
    if len(steps) > 6:
        return []
    found = []
    for step in steps:
        pair = tree.assigned(step)
        value = pair[1] if pair else tree.returned(step)
        constant = change.constant(value)
        if constant is None and value.kind in tree.CALLS and tree.arguments(value):
            constant = change.constant(tree.arguments(value)[-1])
        if constant is not None:
            found.append(constant)
    return found


def _steps(part: Part) -> list[Part]:
    if part.kind == "else_clause" and part.children:
        part = part.children[-1]
    return tree.statements(part)
