"""Where each old assertion and each row of a table lives on."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from elelem.proof.reading.suite.assertions import Assertion, Checks, Helpers, checks_of
from elelem.proof.reading.suite.pairing import Pairing
from elelem.proof.reading.suite.strength import (
    compared,
    expected_values,
    is_tautology,
    loses_more,
    subjects_of,
)
from elelem.proof.reading.suite.terms import LITERALS, Term, words
from elelem.proof.reading.suite.written_tests import Routine

_CANDIDATES = 40  # how many assertions or rows are tried for one that is missing
LABELS = words("id name desc description title label msg message reason comment")
_CUTS = words("slice slice_expression range_expression if_clause filter take skip islice")
_CONVERSIONS = words("str String string to_string to_owned unwrap into as_str len length list")


@dataclass
class Difference:
    """An old routine's assertions against its successor's."""

    kept: list[tuple[Assertion, Assertion]] = field(default_factory=list)
    missing: list[Assertion] = field(default_factory=list)
    added: list[Assertion] = field(default_factory=list)
    unchanged: set[Assertion] = field(default_factory=set)  # the new ones among `kept`


class Survival:
    def __init__(self, pairing: Pairing, old_helpers: Helpers, new_helpers: Helpers) -> None:
        self._pairing = pairing
        self._helpers = dict.fromkeys(pairing.old, old_helpers)
        self._helpers |= dict.fromkeys(pairing.new, new_helpers)
        self.checks = functools.cache(self._checks)
        self.difference = functools.cache(self._difference)
        self._values_around = functools.cache(self._find_values_around)
        self._values_of = functools.cache(Term.literals)
        self._words = functools.cache(_words_of)
        self._tables: dict[int, tuple[Sequence[Term], dict[str, list[set[str]]]]] = {}

    def home_of(self, old: Assertion, nearby: Sequence[Assertion] = ()) -> Assertion | None:
        """A new assertion that asks for as much. Those `nearby` are tried first."""
        by_key, by_word = self._added
        for new in by_key.get(old.key, ())[:_CANDIDATES]:
            if self._is_free_for(old, new) and self._has_steps_of(old, new):
                return new
        wanted = [*old.literals, *_subject_names(old)]
        rarest = sorted((by_word[word] for word in wanted if word in by_word), key=len)[:2]
        for new in dict.fromkeys(chain(nearby, *(found[:_CANDIDATES] for found in rarest))):
            if (
                self._is_free_for(old, new)
                and self._covers(new, old)
                and self._has_steps_of(old, new)
            ):
                return new
        if old.literals and not (self.checks(old.routine).has_steps or old.setting.rows):
            return self._stateless.get(old.key)
        return None

    def home_of_row(self, row: Term, old: Routine) -> Routine | None:
        """A test that gained all the row's values, in one row or in its own assertions."""
        values = row_values(row)
        successor = self._pairing.successors.get(old)
        if not values:  # a row of names, such as classes
            values = {term.text for term in row.walk() if term.kind in ("name", "member")}
        rarest = min((self._gained.get(value, []) for value in values), key=len, default=[])
        for routine, gained in rarest[:_CANDIDATES]:
            if values <= gained and (routine is successor or self._share_subject(old, routine)):
                return routine
        return None

    def has_values(self, new: Routine, values: set[str]) -> bool:
        return all(any(v in around for around in self._values_around(new)) for v in values)

    def says_elsewhere(self, was: Assertion, now: Assertion) -> bool:
        """Whether what `now` leaves out has assertions of its own: fields, or a message."""
        added = self.difference(now.routine).added[: _CANDIDATES * 5]
        if was.relation == "==" and (values := expected_values(was.condition)):
            subjects = subjects_of(was.condition)
            exact = (
                new.condition for new in added if new.relation == "==" and not new.setting.harmless
            )
            fields = [new for new in exact if any(map(new.holds, subjects))]
            found = {value for new in fields for value in new.literals()}
            return len(fields) > 1 and values <= found
        if was.relation != "raises" or was.condition.parts[1].key != now.condition.parts[1].key:
            return False
        said = was.condition.parts[2].literals()
        texts = [text for new in added if new is not now for text in new.literals]
        return bool(said) and all(any(s.replace("\\", "") in text for text in texts) for s in said)

    def repeats_for_unread_table(self, new: Routine) -> bool:
        """Whether it loops over something that is worked out, and not by cutting rows away."""
        conditions = [assertion.condition for assertion in self.checks(new).assertions]
        loops = [term for one in conditions for term in one.walk() if term.kind == "each"]
        return bool(loops or new.marks) and not any(map(_cuts_rows, [*loops, *new.marks]))

    def _checks(self, routine: Routine) -> Checks:
        return checks_of(routine, self._helpers[routine])

    def _difference(self, new: Routine) -> Difference:
        old = self._pairing.predecessors.get(new)
        difference = Difference()
        free: dict[int, list[Assertion]] = defaultdict(list)
        now = self.checks(new).assertions
        for assertion in sorted(now, key=lambda a: bool(a.setting.harmless))[::-1]:
            free[assertion.key].append(assertion)
        for assertion in self.checks(old).assertions if old else ():
            if assertion.setting.harmless:
                continue
            if free[assertion.key]:
                difference.kept.append((assertion, free[assertion.key].pop()))
            else:
                difference.missing.append(assertion)
        difference.unchanged = {assertion for _, assertion in difference.kept}
        difference.added = [one for one in now if one not in difference.unchanged]
        return difference

    @functools.cached_property
    def _rewritten(self) -> list[Routine]:
        return [routine for routine in self._pairing.new if self._pairing.is_rewritten(routine)]

    @functools.cached_property
    def _added(self) -> tuple[dict[int, list[Assertion]], dict[str, list[Assertion]]]:
        """The assertions that the change brought and that run, by key and by word."""
        by_key, by_word = defaultdict(list), defaultdict(list)
        for routine in self._rewritten:
            difference = self.difference(routine)
            repeated = (new for _, new in difference.kept if new.setting.rows)
            for new in [*difference.added, *repeated] if self._runs(routine) else ():
                if not new.setting.harmless:
                    by_key[new.key].append(new)
                    for word in new.literals | new.names:
                        by_word[word].append(new)
        return by_key, by_word

    @functools.cached_property
    def _stateless(self) -> dict[int, Assertion]:
        tests = (
            self.checks(routine)
            for routine in self._pairing.new
            if routine.is_test and self._runs(routine)
        )
        plain = (new for checks in tests if not checks.has_steps for new in checks.assertions)
        return {
            new.key: new for new in plain if not new.setting.harmless and not new.setting.guards
        }

    @functools.cached_property
    def _gained(self) -> dict[str, list[tuple[Routine, set[str]]]]:
        gained = defaultdict(list)
        for routine in filter(self._runs, self._rewritten):
            old = self._pairing.predecessors.get(routine)
            earlier = {id(rows): rows for rows in self.checks(old).tables} if old else {}
            known = {row.key for rows in earlier.values() for row in rows}
            rows = (row for rows in self.checks(routine).tables for row in rows)
            groups = [self._words(row) for row in rows if row.key not in known]
            added = [new for new in self.difference(routine).added if not new.setting.harmless]
            added = [new for new in added if all(t.kind != "each" for t in new.condition.walk())]
            groups.append({word for new in added for word in new.literals | new.names})
            for group in groups:
                for word in group:
                    gained[word].append((routine, group))
        return gained

    def _runs(self, routine: Routine) -> bool:
        """A helper's assertions count where it is called."""
        return (routine.is_test or routine.is_hook or bool(routine.marks)) and not (
            self.checks(routine).skip or skip_mark(routine)
        )

    def _share_subject(self, old: Routine, new: Routine) -> bool:
        wanted = {name for a in self.checks(old).assertions for name in _subject_names(a)}
        return not wanted or any(wanted & a.names for a in self.checks(new).assertions)

    def _is_free_for(self, old: Assertion, new: Assertion) -> bool:
        """One that was there before can take over another's work only by new rows of its table."""
        if new.setting.harmless:
            return False
        if not new.setting.rows or new not in self.difference(new.routine).unchanged:
            return True
        return self._pairing.successors.get(old.routine) is not new.routine or not old.setting.rows

    def _has_steps_of(self, old: Assertion, new: Assertion) -> bool:
        """An assertion with no values of its own says little without the steps before it."""
        if self._pairing.successors.get(old.routine) is new.routine or len(old.literals) > 1:
            return True
        steps = self._values_of(old.routine.body)
        found = sum(self.has_values(new.routine, {value}) for value in islice(steps, 50))
        return found * 3 >= min(len(steps), 50) or not self.checks(old.routine).has_steps

    def _covers(self, new: Assertion, old: Assertion) -> bool:
        if is_tautology(new.condition) and not is_tautology(old.condition):
            return False
        if new.relation in ("true", "false") and _is_truth_in_another_style(old, new):
            return True
        if strength := compared(old.condition, new.condition):
            return strength == "enough"
        if any(term.kind == "caught" for term in old.condition.walk()) and new.relation == "raises":
            if any(new.condition.parts[2].holds(operand) for operand in old.condition.parts):
                return True
            said = "".join(new.condition.parts[2].literals()).replace("\\", "")
            return bool(said) and all(text in said for text in old.literals if not text.isdigit())
        relations = {old.relation, new.relation}
        if len(relations) > 1 and "helper" not in relations:
            return False
        same_text = old.spelling == new.spelling
        if loses_more(old.condition, new.condition) and not same_text:
            return False
        if _shape(old.condition) == _shape(new.condition):
            return _values_in_order(old.condition) == _values_in_order(new.condition)
        if same_text and len(old.setting.rows) == len(new.setting.rows) and old.names != new.names:
            # The steps that lead up to it were rebuilt, which tidying does all the time.
            same_subject = _subject_names(old) <= new.names
            if same_subject and expected_values(old.condition) <= new.literals:
                return True
        if old.setting.rows and not new.setting.rows:  # its rows are looked for on their own
            return old.literals <= new.literals and _subject_names(old) <= new.names
        lost = old.literals - new.literals
        lost |= _subject_names(old) - new.names - new.literals
        if not lost:
            return True
        cells = {cell for value in lost for cell in _filled_in(value, new.condition)}
        if new.setting.rows and any(self._in_one_row(v, new.setting.rows) for v in (lost, cells)):
            return True
        open_ends = any(term.kind in ("unknown", "large", "each") for term in new.condition.walk())
        uses_helper = any(self._helpers[new.routine].named(n, new.routine) for n in new.names)
        if new.setting.rows and not old.setting.rows and not same_text:
            return False
        return (open_ends or uses_helper) and self.has_values(new.routine, lost)

    def _in_one_row(self, values: set[str], tables: Iterable[Sequence[Term]]) -> bool:
        for rows in tables:
            if id(rows) not in self._tables:
                index: dict[str, list[set[str]]] = defaultdict(list)
                for row in map(_words_of, rows):
                    for word in row:
                        index[word].append(row)
                self._tables[id(rows)] = (rows, index)
            index = self._tables[id(rows)][1]
            rarest = min((index[v] for v in values if v in index), key=len, default=[])
            values = min((values - row for row in rarest[:_CANDIDATES]), key=len, default=values)
        return not values

    def _find_values_around(self, routine: Routine) -> list[set[str]]:
        """The words of the routine, and of the helpers, fixtures and hooks that it uses."""
        helpers = self._helpers[routine]
        used = {routine: None}
        for _ in range(2):
            for user in list(used):
                found = (helpers.named(name, user) for name in user.mentions)
                used |= dict.fromkeys(helper for helper in found if helper)
        terms = [user.whole for user in used]
        terms += [hook.whole for hook in routine.file.hooks_around(routine) if hook.name]
        for name in routine.mentions:
            if holder := routine.scope.holder_of(name):
                terms.append(holder.values[name])
        return [self._words(term) for term in terms]


def skip_mark(routine: Routine) -> Term | None:
    """The decorator, attribute or option that always skips a test, or expects it to fail."""
    for mark in (*routine.scope.marks, *routine.marks):
        path = mark.path()
        condition = mark.arguments[0] if mark.kind == "call" and mark.arguments else None
        if path[-1] in ("skipif", "skipIf", "xfail"):
            if condition.text == "true" if condition else path[-1] == "xfail":
                return mark
        elif not _SKIP_MARKS.isdisjoint(path):
            return mark
        elif mark.kind == "record" and (given := mark.keyword("skip") or mark.keyword("todo")):
            return mark if given.kind in LITERALS and given.text != "false" else None
    return None


_SKIP_MARKS = words("skip todo ignore expectedFailure failing fails xit xtest xdescribe xcontext")


def row_values(row: Term) -> set[str]:
    """A row's inputs and expected values, less its label."""
    labelled = row.kind in ("list", "record", "call")
    cells = [
        part for part in row.parts if part.kind != "keyword" or part.text.lower() not in LABELS
    ]
    return {text for cell in cells for text in cell.literals()} if labelled else row.literals()


def _cuts_rows(table: Term) -> bool:
    return any(term.kind in _CUTS or term.callee in _CUTS for term in table.walk())


def _filled_in(value: str, condition: Term) -> set[str]:
    """What the holes of one of the condition's templates must hold to spell the value."""
    for template in (term for term in condition.walk() if term.kind == "template"):
        rest, holes = value, set()
        for piece in (part.text for part in template.parts if part.kind == "string"):
            hole, found, rest = rest.partition(piece)
            holes.add(hole if found else value)
        if value not in holes:
            return (holes | {rest}) - {""}
    return {value}


def _is_truth_in_another_style(old: Assertion, new: Assertion) -> bool:
    """Some libraries say `x.should.be.true()` where others say `assert.ok(x)`."""
    if old.routine.file.language != "javascript" or old.relation != "==":
        return False
    subject, value = old.condition.parts
    same = (subject.key, value.text) == (new.condition.parts[0].key, new.relation)
    return same and old.written.path()[0] != new.written.path()[0]


def _words_of(term: Term) -> set[str]:
    return {part.text for part in term.walk()}


@functools.lru_cache(maxsize=256)
def _subject_names(assertion: Assertion) -> set[str]:
    """The last function, field or constant of each operand: what the assertion is about."""
    condition = assertion.condition
    operands = condition.parts[0].arguments if condition.text == "helper" else condition.parts
    names = {name for operand in operands for name in islice(_outer_names(operand), 1)}
    calls = (term for subject in subjects_of(condition)[:1] for term in _chain(subject))
    return names | {call.callee for call in islice(calls, 1) if condition.text != "helper"}


def _outer_names(term: Term) -> Iterator[str]:
    while term.parts and term.kind in ("call", "member", "index", "item", "await"):
        if term.kind == "member" and term.parts[0].kind == "unknown":
            return  # a field of a row, or of a parameter
        if term.callee in _CONVERSIONS and term.arguments:
            term = term.arguments[0]
            continue
        if term.kind == "member" and term.text not in _CONVERSIONS:
            yield term.text
        term = term.parts[0]
    if term.kind == "name":
        yield term.text


def _chain(term: Term) -> Iterator[Term]:
    while term.parts and term.kind in ("call", "member", "index", "item", "await"):
        if term.callee and term.callee not in _CONVERSIONS:
            yield term
        term = term.parts[0]


@functools.lru_cache(maxsize=256)
def _shape(condition: Term) -> list[tuple[str, str]]:
    blank = ("value", "")
    return [
        blank if term.kind in LITERALS else (term.kind, "" if term.kind == "unknown" else term.text)
        for term in condition.walk()
    ]


@functools.lru_cache(maxsize=256)
def _values_in_order(condition: Term) -> list[int]:
    return [term.key for term in condition.walk() if term.kind in LITERALS]
