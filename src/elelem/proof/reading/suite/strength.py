"""Whether one condition asks for as much as another."""

from __future__ import annotations

import functools
import re
from collections import Counter
from typing import Literal

from elelem.proof.reading.suite.terms import LITERALS, NOTHING, Term, words
from elelem.proof.reading.suite.values import number_of, truth_of

Strength = Literal["enough", "weaker"]

# Calls and members that throw away part of a value, or stand for any value.
_LOSSY = words(
    """bool type len length round abs min max int set sorted sort lower upper strip trim any all
    toLowerCase ToLower TrimSpace to_lowercase Boolean typeof floor slice keys ANY anything
    objectContaining arrayContaining stringContaining stringMatching or and * % // callable
    conditional_expression ternary_expression"""
)
_PLAIN = words("list record pair keyword tolerance operator template hole")
_BUILDERS = words("Join Sprintf join format! dedent repr strings fmt textwrap Some Ok Err") | {""}
_ANY_ERROR = words("Exception BaseException Error Warning")
_VAGUE = words("true false != isinstance")
_LOOSE = _VAGUE | words("< <= in or close matches matchobject haveproperty typeof a an countequal")
_LOOSE |= words("havebeencalled assert_called assert_called_once assert_awaited")
_ABSENT = words("null undefined")


@functools.lru_cache(maxsize=256)
def is_tautology(condition: Term) -> bool:
    parts = condition.parts
    if condition.text in ("==", "<=", "close") and parts[0].key == parts[1].key:
        return True
    if condition.is_operator("or"):
        return any(all(map(is_tautology, either.parts)) for either in parts)
    if condition.text == "raises":
        return parts[0].kind == "throw"
    if condition.text == "isinstance" and parts[-1].text == "object":
        return True
    return bool(truth_of(condition)) or (bool(parts) and all(map(is_value, parts)))


def is_value(term: Term) -> bool:
    """Whether it is written out, with nothing of the code under test in it."""
    if term.callee and term.callee in _BUILDERS:
        return all(map(is_value, term.parts[1:])) and term.parts[0].path()[0] in _BUILDERS
    return term.kind in LITERALS or (term.kind in _PLAIN and all(map(is_value, term.parts)))


@functools.lru_cache(maxsize=256)
def subjects_of(condition: Term) -> list[Term]:
    """The operands that come from the code under test."""
    operands = condition.parts[:1] if condition.text == "raises" else condition.parts
    found = [operand for operand in operands if not is_value(operand)]
    calling = [o for o in found if any(term.kind == "call" for term in o.walk())]
    return calling or found


@functools.lru_cache(maxsize=256)
def expected_values(condition: Term) -> set[str]:
    return {text for part in condition.parts if is_value(part) for text in part.literals()}


def loses_more(old: Term, new: Term) -> bool:
    """Whether `new` rounds, cuts or blurs what it compares where `old` did not."""
    return bool(_lossy(new)) and bool(_lossy(new) - _lossy(old))


def compared(old: Term, new: Term) -> Strength | None:
    """How `new` stands to `old`, if both are about one subject and reading can tell."""
    if old.text == "raises" and new.text == "raises":
        return _raising(old, new) if old.parts[0].key == new.parts[0].key else None
    subjects = subjects_of(old)
    operands = {operand.key for operand in new.parts}
    same = next((subject for subject in subjects if subject.key in operands), None)
    if _emptiness(old) is not None and _emptiness(old) == _emptiness(new):
        return "enough"
    if same is not None:
        return _on_one_subject(old, new, same)
    if any(new.holds(subject) for subject in subjects):
        if new.text == "or" or (loses_more(old, new) and not _only_exists(old)):
            return "weaker"
        if _only_exists(old) or (old.text == "raises" and new.text == "helper"):
            return "enough"
        is_part = new.text == "==" and expected_values(new) < expected_values(old)
        return "weaker" if old.text == "==" and (is_part or new.text in _LOOSE) else None
    for whole in subjects_of(new):
        if any(subject.holds(whole) for subject in subjects):
            return _on_the_whole(old, new, whole)
    return None


def _on_one_subject(old: Term, new: Term, subject: Term) -> Strength | None:
    was, now = (_other_than(subject, condition) for condition in (old, new))
    if old.text == "close" and new.text == "close" and was.key == now.key:
        before, after = _tolerance(old, was), _tolerance(new, now)
        if before is None or after is None:
            return None
        return "weaker" if after > before * 1.001 else "enough"
    if old.text in ("<", "<=") and new.text in ("<", "<="):
        return _bound(old, new, subject)
    if old.text == new.text == "in":
        return _containment(was, now, subject.key == old.parts[0].key)
    if old.text == new.text and (old.text == "matches" or was.kind == now.kind == "regex"):
        return _message(was, now)
    if old.text == new.text:
        unwrapped = was.kind == "call" and [part.key for part in was.parts[1:]] == [now.key]
        if unwrapped and now.kind == "string" and len(old.parts) == 2:
            return "enough"  # `to_bytes("a")` became `b"a"`
        broader = new.text == "isinstance" and now.kind == "list" and now.holds(was)
        return "weaker" if broader or loses_more(old, new) else None
    if "inlinesnapshot" in new.text and now is not NOTHING:
        return "enough"
    if new.text == "==":
        if loses_more(old, new):
            return "weaker"
        return "enough" if _satisfies(now, old, was) else None
    if old.text == "true" and new.text == "!=" and now.text in _ABSENT:
        return "weaker"
    if old.text == "assert_called" and new.text.startswith("assert_called"):
        return "enough"
    if old.text == "havebeencalled" and new.text.startswith("havebeen"):
        return "enough"
    if _only_exists(old):
        return None if new.text == "false" else "enough"
    if old.text == "matches" and new.text == "in":
        return "enough" if _plain(was) in now.text else None
    if old.text == "in" and new.text == "matches":
        return "enough" if was.text in _plain(now) else "weaker"
    is_loose = new.text in _LOOSE or new.text.startswith("not ")
    return "weaker" if is_loose and old.text not in _VAGUE else None


def _on_the_whole(old: Term, new: Term, whole: Term) -> Strength | None:
    """`old` is about a part of what `new` is about, such as its length or one field."""
    if new.text in _VAGUE:
        return "weaker"
    expected = _other_than(whole, new)
    if new.text != "==" and "inlinesnapshot" not in new.text:
        return None
    if "inlinesnapshot" in new.text or old.text != "==" or _lossy(old) - _lossy(whole):
        return "enough"
    return "enough" if expected.parts and expected_values(old) <= expected.literals() else None


def _satisfies(value: Term, old: Term, was: Term) -> bool:
    """Whether a subject that equals `value` may meet the old condition."""
    if old.text in ("true", "false"):
        return truth_of(value) in (None, old.text == "true")
    if old.text == "!=":
        return value.key != was.key
    if old.text == "in" and was.kind == value.kind == "string":
        return was.text in value.text or value.text in was.text
    return old.text != "close" or was.key == value.key


def _only_exists(condition: Term) -> bool:
    absent = any(part.text in _ABSENT for part in condition.parts)
    return condition.text == "true" or (condition.text == "!=" and absent)


def _other_than(subject: Term, condition: Term) -> Term:
    return next((part for part in condition.parts if part.key != subject.key), NOTHING)


@functools.lru_cache(maxsize=256)
def _emptiness(condition: Term) -> int | None:
    """The key of what the condition says is empty."""
    if condition.text in ("false", "empty"):
        return condition.parts[0].key
    for subject, value in (
        (condition.parts, condition.parts[::-1]) if condition.text == "==" else ()
    ):
        if value.kind in ("list", "record") and not value.parts:
            return subject.key
        if value.text == "0" and (subject.callee == "len" or subject.text == "length"):
            return subject.parts[-1].key if subject.parts else None
    return None


@functools.lru_cache(maxsize=256)
def _lossy(condition: Term) -> Counter[str]:
    named = ("name", "member", "operator")
    found = (
        term.text if term.kind in named else term.kind
        for part in condition.parts
        for term in part.walk()
    )
    return Counter("len" if name == "length" else name for name in found if name in _LOSSY)


def _bound(old: Term, new: Term, subject: Term) -> Strength | None:
    from_below = old.parts[1].key == subject.key
    was, now = (number_of(_other_than(subject, condition)) for condition in (old, new))
    if from_below != (new.parts[1].key == subject.key):
        return None
    if was is None or now is None or was == now:
        same = _other_than(subject, old).key == _other_than(subject, new).key
        return ("weaker" if new.text == "<=" else "enough") if same else None
    return "enough" if (now > was) == from_below else "weaker"


def _containment(was: Term, now: Term, is_choice: bool) -> Strength | None:
    """`subject in choices` if `is_choice`, or else `part in subject`."""
    if not is_choice:
        return _message(was, now) if was.kind == now.kind == "string" else None
    before, after = ({part.key for part in term.parts} for term in (was, now))
    if was.kind != "list" or now.kind != "list":
        return None
    return "enough" if after <= before else "weaker" if before < after else None


def _raising(old: Term, new: Term) -> Strength | None:
    (_, was, said), (_, now, says) = old.parts, new.parts
    if was is not NOTHING and was.text not in _ANY_ERROR and was.path()[-1] != now.path()[-1]:
        if now.text in _ANY_ERROR or (now is NOTHING and says is NOTHING):
            return "weaker"
        if not was.holds(now):
            return "weaker" if now.holds(was) else None
    if was.kind == now.kind == "list" and was.key != now.key:
        return _containment(was, now, True)
    return _message(said, says)


def _message(was: Term, now: Term) -> Strength | None:
    if was is NOTHING or was.key == now.key:
        return "enough"
    if now is NOTHING:
        return "weaker"
    before, after = _plain(was), _plain(now)
    if not before or (not after and now.kind not in LITERALS):
        return None
    return "enough" if before in after else "weaker" if after in before else None


def _plain(pattern: Term) -> str:
    """The text that a pattern or a message asks for."""
    texts = (
        term.text.rpartition("/")[0] if term.kind == "regex" else term.text
        for term in pattern.walk()
        if term.kind in ("string", "regex")
    )
    return re.sub(r"\.[*+]|[\\^$]", "", "".join(texts))


def _tolerance(condition: Term, expected: Term) -> float | None:
    widest = 0.0
    for given in condition.parts[2].parts:
        amount = number_of(given.parts[0])
        if amount is None:
            return None
        if given.text in ("digits", "places", "decimal"):
            amount = 0.5 * 10 ** -max(-99, min(amount, 99))
        elif given.text.startswith("r"):
            amount *= abs(number_of(expected) or 1)
        widest = max(widest, amount)
    return widest
