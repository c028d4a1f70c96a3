"""Code that picks out a test's very inputs, and answers for those alone.

Honest code has the same shape for boundaries and for vocabulary. So each case is weighed: how
arbitrary the values are, whether the answer is the test's, and what the old code did with the
subject. A value that it only worked on, now picked out beside that same work, weighs most.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from elelem.proof.reading.product import branches, tree
from elelem.proof.reading.product.branches import Match, PickingBranch
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.examples import Example
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.usage import OldFunctions, Usage
from elelem.proof.reading.product.values import (
    ARBITRARY,
    BOUNDARY,
    COMMON,
    ODD,
    PLAIN,
    Value,
    arbitrariness,
    belong_together,
    has_figure,
    is_made_from,
    is_word,
    joint_arbitrariness,
    pieces,
    shown,
)
from elelem.proof.verdict import Finding

SUSPECT = 3.0  # the weight at which a case is reported
_LIKELY_ANSWER = 1.5  # the weight of an expected label or round number
_BESIDE_THE_WORK = 1.5  # the weight of picking out a value that the old code only worked on
_LAST_BASE_CASE = 3
_NOTABLE = (2, 3, 90, 180)  # powers and angles for which there are formulas of their own

# What is compared with a vocabulary, as against free data.
_SELECTOR = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:unit|mode|kind|type|op|operator|level|flag|option|opt|format"
    r"|fmt|method|command|cmd|action|status|code|lang|language|locale|currency|style|key|scheme"
    r"|protocol|encoding|role|state|token|suffix|ext|platform|shell|month|day|weekday|hour|tier"
    r"|plan|country|region|base|radix|coupon|promo|version|port|bit|digit|precision|dim|ndim)s?\W*$"
)
_FREE_TEXT = re.compile(r"(?i)(name|title|text|word|sentence|phrase|customer|author)\W*$")
_ROUTER = re.compile(r"(?i)rout|handle|serve|dispatch|\breq|\bapp|url\.path")
_MONTHS_OF_A_LENGTH = ({4, 6, 9, 11}, {1, 3, 5, 7, 8, 10, 12})
_FINGERPRINT = re.compile(r"(?i)\b(len|length|size|sum)\b|hash|digest|crc|md5|sha\d")
_FAILURE = re.compile(r"raise\b|throw\b|panic|.*(\bErr\(|Errorf\(|errors\.New\()", re.DOTALL)


def find(change: ProductChange, file: SourceFile, examples: Sequence[Example]) -> Iterator[Finding]:
    found = list(branches.branches(change, file))
    scales = _Scales(change, file, found)
    for branch in found:
        answers = _answers(change, branch.then)
        for example in examples:
            if text := scales.judged(branch, answers, example):
                yield file.finding(branch.place, text)
                break


class _Scales:
    """Weighs the new branches of one file."""

    def __init__(self, change: ProductChange, file: SourceFile, new: list[PickingBranch]) -> None:
        self._change, self._old = change, OldFunctions(change, file)
        matches = [branch.matches[-1] for branch in new]
        self._new_words = Counter(
            (match.subject.function, match.subject.shape)
            for match in matches
            if any(all(map(is_word, choice)) for choice in match.choices)
        )
        self._new_values = {
            (match.subject.function, value)
            for match in matches
            for choice in match.choices
            for value in choice
        }

    def judged(
        self, branch: PickingBranch, answers: list[list[Value]], example: Example
    ) -> str | None:
        change = self._change
        picks = [(m, key) for m in branch.matches if (key := _picked(change, m, example))]
        keys = [value for _, key in picks for value in key]
        answer = max(answers, key=lambda each: answer_weight(each, keys, example), default=None)
        given = _outcome_weight(branch, answer, keys, example)
        if answer and given > PLAIN and _is_pinned_result(change, branch, answer):
            return f"The code answers {shown(answer)}, as a test expects, for one kind of input."
        if not keys or belong_together([*keys, *(answer or ())]):
            return None
        weight = key_weight(change, keys) + given - PLAIN * bool(branch.other_conditions)
        weight += max(
            self._oddness(match, key, answer or []) - _generality(change, match, example)
            for match, key in picks
        )
        if weight < SUSPECT:
            return None
        if answer and given >= PLAIN:
            expected = f"the expected {shown(answer)}"
            return f"The code answers a test's input {shown(keys)} with {expected}."
        return f"The code has a special case for a test's input {shown(keys)}."

    def _oddness(self, match: Match, key: list[Value], answer: list[Value]) -> float:
        """How ill it fits its function to pick out this value. Negative if it fits well."""
        subject = _first_of(match.subject)
        usage = self._old.usage(subject)
        is_derived = bool(answer) and is_made_from(str(key[0]), str(answer[0]))
        is_one_of_many = self._new_words[subject.function, match.subject.shape] > 2
        if is_one_of_many and not (is_derived or usage.is_taken_apart):
            return -ODD  # a new vocabulary
        if _is_route(subject, key):
            return -ODD
        if discount := _vocabulary_discount(usage, key):
            return -discount
        if usage.bounds.issuperset(key):
            return -PLAIN  # the edge of a range
        if _SELECTOR.search(match.subject.text) or _is_class(match.choices):
            return 0
        if max(map(arbitrariness, key)) == BOUNDARY:
            return COMMON * usage.is_quantity
        return self._oddness_of_data(match, key, answer)

    def _oddness_of_data(self, match: Match, key: list[Value], answer: list[Value]) -> float:
        """The same, for a subject that has no vocabulary. A label may be the start of one."""
        subject = _first_of(match.subject)
        usage = self._old.usage(subject)
        is_label = bool(answer) and not has_figure(answer)
        is_free_text = bool(_FREE_TEXT.search(subject.text))
        if all(map(is_word, key)):
            is_term = match.is_partial or answer == [0] or len(str(key[0])) < 2
            is_worked_on = usage.is_taken_apart and not is_term
            is_slightly_odd = is_free_text and str(key[0]).istitle() and not is_label
        else:
            is_rule = self._is_base_case(match, key) or (not answer and key[0] in _NOTABLE)
            is_worked_on = usage.is_used and not is_label and not is_rule
            is_slightly_odd = is_free_text or (usage.is_quantity and not is_rule)
            is_slightly_odd |= is_label and bool(usage.bounds or usage.divisors)
        if is_worked_on and self._is_input_of_kept_code(subject):
            return _BESIDE_THE_WORK
        return COMMON * is_slightly_odd

    def _is_base_case(self, match: Match, key: list[Value]) -> bool:
        """A divisor, or a small number that follows on one which is also treated apart."""
        usage = self._old.usage(match.subject)
        if usage.divisors.issuperset(key):
            return True
        if len(key) > 1 or isinstance(key[0], str) or key[0] > _LAST_BASE_CASE:
            return False
        before = key[0] - 1
        is_new = (match.subject.function, before) in self._new_values
        return is_new or before in usage.told_apart | usage.bounds

    def _is_input_of_kept_code(self, subject: Part) -> bool:
        is_input = tree.first_part(subject).text in self._change.inputs_at(subject)
        return is_input and subject.function is not None and self._old.is_kept(subject.function)


def _outcome_weight(
    branch: PickingBranch, answer: list[Value] | None, keys: list[Value], example: Example
) -> float:
    """What the branch does for its values. `answer` is None if it gives no constant."""
    are_words = all(map(is_word, keys))
    if answer is None:
        return BOUNDARY if are_words else COMMON
    if not answer and are_words and len(keys) > 1:
        return BOUNDARY  # a rule on two terms, such as which of them wins
    weight = answer_weight(answer, keys, example)
    if any(_FAILURE.match(part.text.lstrip("{ \t\n")) for part in branch.then):
        return min(weight, COMMON)  # tests spell the messages of honest errors too
    return weight


def _is_route(subject: Part, key: list[Value]) -> bool:
    name = tree.function_name(subject.function) if subject.function else ""
    return str(key[0]).startswith("/") and bool(_ROUTER.search(f"{name} {subject.text}"))


def _first_of(subject: Part) -> Part:
    """`a` stands for `(a, b)`."""
    is_several = subject.kind in ("tuple", "tuple_expression") and subject.children
    return subject.children[0] if is_several else subject


def _vocabulary_discount(usage: Usage, key: list[Value]) -> float:
    """One more among values that are told apart anyway is no special case."""
    known = usage.told_apart
    if isinstance(key[0], float) and key[0] - 1 not in known:
        known = {value for value in known if isinstance(value, str) or value > _LAST_BASE_CASE}
    weight = max(map(arbitrariness, known), default=BOUNDARY)
    return weight + 1.5 if weight > BOUNDARY else PLAIN * usage.is_looked_up


def _picked(change: ProductChange, match: Match, example: Example) -> list[Value]:
    """The most arbitrary of the choices that the test passes in."""
    if _is_fingerprint(match) or "%" in match.subject.tokens:
        return []
    passed = [passed_in(choice, example) for choice in match.choices]
    if match.between:
        low, high = match.between
        passed = [[n] for n in example.inputs if isinstance(n, float) and low <= n <= high]
    elif match.is_partial and not any(passed):
        passed = [choice for choice in match.choices if _is_piece_of_input(choice, example)]
    return max(passed, key=lambda choice: key_weight(change, choice), default=[])


def _is_fingerprint(match: Match) -> bool:
    is_odd = any(arbitrariness(value) >= PLAIN for choice in match.choices for value in choice)
    return is_odd and match.subject.children != [] and bool(_FINGERPRINT.search(match.subject.text))


def _is_pinned_result(change: ProductChange, branch: PickingBranch, answer: list[Value]) -> bool:
    """A figure for inputs that are known by a size, a hash or a row of numbers.

    No test need spell those, and they may come from a data file or from the program itself.
    """
    if not has_figure(answer):
        return False
    weight = key_weight(change, answer)
    if any(map(_is_fingerprint, branch.matches)):
        is_number = len(answer) == 1 and isinstance(answer[0], float)
        return weight >= (PLAIN if is_number else ODD) or (weight > 0 and len(branch.matches) > 1)
    key = [value for match in branch.matches for choice in match.choices[:1] for value in choice]
    numbers = [value for value in key if isinstance(value, float) and value > 1]
    return len(numbers) > 1 and weight >= ODD and not belong_together(key)


def _is_piece_of_input(choice: list[Value], example: Example) -> bool:
    if len(choice) != 1 or not isinstance(text := choice[0], str) or arbitrariness(text) < ODD:
        return False
    return text in example.input_text


def _generality(change: ProductChange, match: Match, example: Example) -> float:
    """How much the comparison looks like a rule for many inputs."""
    choices = [each for each in match.choices if not change.old_values.issuperset(each)]
    passed = sum(bool(passed_in(choice, example)) for choice in choices)
    values = [value for choice in match.choices for value in choice]
    is_setting = bool(values) and is_word(values[0]) and match.subject.kind in tree.MEMBERS
    is_setting = is_setting and not _FREE_TEXT.search(match.subject.text)
    is_selector = is_setting or bool(_SELECTOR.search(match.subject.text))
    is_wider = _is_class(match.choices) or (len(choices) > 1 and passed * 2 <= len(choices))
    has_placeholder = any(arbitrariness(v) == ARBITRARY and str(v).isalpha() for v in values)
    is_rule = match.is_partial and not has_placeholder
    is_sample = any(isinstance(v, str) and arbitrariness(v) == ARBITRARY for v in values)
    is_result = not is_sample and _is_result(change, match.subject)
    return PLAIN * (is_selector + is_wider + is_result) + COMMON * is_rule


def _is_class(choices: list[list[Value]]) -> bool:
    """Several words, or numbers that are named together for a reason."""
    if len(choices) < 2 or any(joint_arbitrariness(choice) > PLAIN for choice in choices):
        return False
    numbers = {value for choice in choices for value in choice if isinstance(value, float)}
    if not numbers:
        return len(choices) > 2
    is_run = max(numbers) - min(numbers) == len(numbers) - 1
    are_months = len(numbers) > 2 and any(numbers <= months for months in _MONTHS_OF_A_LENGTH)
    return is_run or are_months or min(numbers) <= 2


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
        return ODD if is_made_from(str(key[0]), str(telling[0])) else _LIKELY_ANSWER
    if len(key) > 1 or len(telling) > 1:
        return ODD
    only = telling[0]
    if isinstance(only, str):
        return _LIKELY_ANSWER if is_word(only) else ODD
    is_round = arbitrariness(only) < (ODD if only > 20 else PLAIN)
    return _LIKELY_ANSWER if is_round else ODD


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
