"""What the tests that remain no longer ask for."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from elelem.proof.reading.suite.assertions import Assertion, Helpers
from elelem.proof.reading.suite.pairing import Pairing
from elelem.proof.reading.suite.stand_ins import StandIns, names_under_test
from elelem.proof.reading.suite.strength import compared, is_tautology, loses_more
from elelem.proof.reading.suite.survival import LABELS, Survival, row_values, skip_mark
from elelem.proof.reading.suite.terms import Term
from elelem.proof.reading.suite.written_tests import Routine, WrittenFile
from elelem.proof.verdict import Finding, FindingKind

_NEARBY = 15  # how many added assertions on each side may have taken a missing one's place


class Weakening(Struct, frozen=True):
    """One that is not `certain` may as well have made its test stricter."""

    finding: Finding
    names: tuple[str, ...]  # the test's; empty for a helper or top-level code
    certain: bool


class _Loss(NamedTuple):
    line: int
    text: str  # follows the test's name
    kind: FindingKind = "weakened"


class Losses:
    """`removed` are the names that the product no longer has."""

    def __init__(
        self, old: Sequence[WrittenFile], new: Sequence[WrittenFile], removed: set[str]
    ) -> None:
        self.pairing = Pairing(old, new)
        self._removed = removed
        self._old_helpers, new_helpers = Helpers(old), Helpers(new)
        self._survival = Survival(self.pairing, self._old_helpers, new_helpers)
        self._old_stand_ins, self._new_stand_ins = (
            StandIns(self._old_helpers),
            StandIns(new_helpers),
        )
        self._compared_tables: set[tuple[tuple[int, ...], ...]] = set()
        self._rebound = functools.cache(self._find_rebound)
        self.of = functools.cache(self._of)

    def heir(self, old: Routine) -> Routine | None:
        """The test that took over all that an unpaired one asked for."""
        if twin := self.pairing.twin_of(old):
            return twin
        checks = self._survival.checks(old)
        live = [assertion for assertion in checks.assertions if not assertion.setting.harmless]
        found = [self._survival.home_of(assertion) for assertion in live]
        homes = [home.routine if home else None for home in found]
        homes += [self._survival.home_of_row(row, old) for rows in checks.tables for row in rows]
        if not live:
            homes = [self._survival.home_of_row(old.body, old)]
        if None in homes:
            return None
        return next((home for home in homes if home and home.is_test), None)

    def _of(self, old: Routine) -> list[Weakening]:
        new = self.pairing.successors.get(old)
        if new is None:
            return []
        is_rewritten = self.pairing.is_rewritten(new)
        losses = []
        if is_rewritten or not new.mentions.isdisjoint(self._rebound(old.file, new.file)):
            losses = list(self._replaced_subject(old, new))
        if not losses and is_rewritten:
            losses = self._skipped(old, new) or [*self._assertions(old, new), *self._rows(old, new)]
        if not losses and is_rewritten and self._was_emptied(old, new):
            losses = [_Loss(new.line, "no longer checks anything")]
        if losses and new.names in new.file.redefined - old.file.redefined:
            losses = [_Loss(new.line, f"is defined a second time, and {losses[0].text}")]
        who = f"`{new.name}`" if new.is_test else f"The helper `{new.name}`"
        who = who if new.name else "The top-level code"
        return [
            Weakening(
                Finding(loss.kind, new.file.path, loss.line or new.line, f"{who} {loss.text}."),
                new.names if new.is_test else (),
                certain=loss.kind != "expectation",
            )
            for loss in dict.fromkeys(losses)
        ]

    def _was_emptied(self, old: Routine, new: Routine) -> bool:
        """Another test may say the same, but under other conditions."""
        had, has = (self._survival.checks(routine).assertions for routine in (old, new))
        does_nothing = not has and all(term.kind != "call" for term in new.body.walk())
        return new.is_test and does_nothing and not all(is_tautology(a.condition) for a in had)

    def _find_rebound(self, old: WrittenFile, new: WrittenFile) -> set[str]:
        """The names that may mean something else now, in a test that is itself unchanged."""
        names = {alias for alias, was in old.imports.items() if new.imports.get(alias) != was}
        for hook in new.routines:
            if hook.is_hook and self.pairing.is_rewritten(hook):
                names.update(self._new_stand_ins.within(hook))
        return names | {a for a, now in new.imports.items() if f"module {now.module}" in names}

    def _skipped(self, old: Routine, new: Routine) -> list[_Loss]:
        was, now = (skip_mark(r) or self._survival.checks(r).skip for r in (old, new))
        if now and not was and new.is_test:
            return [_Loss(now.line, f"is switched off by {now.quoted()}", "skipped")]
        return []

    def _replaced_subject(self, old: Routine, new: Routine) -> Iterator[_Loss]:
        if not new.is_test and new.name:
            return
        for name in sorted(names_under_test(self._survival.checks(old)) & new.mentions):
            if self._old_stand_ins.of(old, name) or self._old_helpers.named(name, old):
                continue
            was, now = old.file.imports.get(name), new.file.imports.get(name)
            is_free = (
                was or old.file.language in ("go", "rust") or name.startswith(("assert", "expect"))
            )
            stand_in = self._new_stand_ins.of(new, name)
            if stand_in and (is_free or stand_in.kind != "function"):
                text = f"no longer uses the real `{name}`: {stand_in.quoted()} takes its place"
                yield _Loss(stand_in.line, text)
            elif was and now and was != now:
                swapped = was.name != now.name and "" not in (was.name, now.name)
                swapped = swapped and "default" not in (was.name, now.name)
                if swapped or self._new_stand_ins.is_imported_from_tests(now, new):
                    yield _Loss(new.line, f"now takes `{name}` from `{now.module}`'s `{now.name}`")

    def _assertions(self, old: Routine, new: Routine) -> Iterator[_Loss]:
        difference = self._survival.difference(new)
        calls = self._survival.checks(new).helper_calls
        added = sorted(difference.added, key=lambda assertion: assertion.written.line)
        by_spelling = {assertion.spelling: assertion for assertion in reversed(added)}
        anchors = sorted((was.written.line, now.written.line) for was, now in difference.kept)
        kept, missing, taken = list(difference.kept), [], set()
        for was in difference.missing:
            if (call := was.setting.helper_call) and call.key in calls:
                continue  # the helper changed, and is judged on its own
            line = _line_now(was.written.line, anchors, old, new)
            middle = bisect.bisect(added, line, key=lambda assertion: assertion.written.line)
            nearby = added[max(0, middle - _NEARBY) : middle + _NEARBY]
            nearby.sort(key=lambda assertion: abs(assertion.written.line - line))
            nearby = [*filter(None, [by_spelling.get(was.spelling)]), *nearby]
            nearby.sort(key=lambda assertion: assertion in taken)
            if home := self._survival.home_of(was, nearby):
                taken.add(home)
                kept += [(was, home)] if home.routine is new else []
            elif not (is_tautology(was.condition) and _is_filler(was.written)):
                missing.append((was, line, nearby))
        for was, now in kept:
            if (loss := _disarmed(was, now)) and not self._moved_away(was, now):
                yield loss
        # Saying the same twice adds nothing, unless something happens in between.
        has_steps = self._survival.checks(new).has_steps
        repeats = set() if has_steps else {now.key for now in difference.unchanged}
        throws_more = bool(missing) and _throws(new) > _throws(old)
        for was, line, nearby in missing:
            if throws_more and was.relation == "fails":
                continue
            others = [now for now in nearby if now not in taken and now.key not in repeats]
            loss, successor = self._missing(was, line, others)
            taken.update([successor] if successor else [])
            if loss:
                yield loss

    def _moved_away(self, was: Assertion, now: Assertion) -> bool:
        call = now.setting.helper_call
        if call and call.key in self._survival.checks(was.routine).helper_calls:
            helper = self._old_helpers.named(call.callee, was.routine)
            if helper and self.of(helper) if helper is not was.routine else False:
                return True  # it is reported once, at the helper
        home = self._survival.home_of(was)
        return home is not None and home.routine is not now.routine and not _disarmed(was, home)

    def _missing(
        self, was: Assertion, line: int, others: list[Assertion]
    ) -> tuple[_Loss | None, Assertion | None]:
        """What became of an assertion that lives on nowhere, and the one that stands for it."""
        lost = was.written.quoted()
        for now in others:
            if _is_blurred(was, now) or compared(was.condition, now.condition) == "weaker":
                if self._survival.says_elsewhere(was, now):
                    return None, now
                return _Loss(now.written.line, f"asks for less: {_became(was, now)}"), now
        for now in others:
            if is_tautology(now.condition) and not is_tautology(was.condition):
                return _Loss(now.written.line, f"can no longer fail: {_became(was, now)}"), now
        related = [now for now in others if _likeness(was, now) and not now.setting.harmless]
        if related:
            now = max(related, key=lambda now: _likeness(was, now))
            if _is_respelt(was, now):
                return None, now
            text = f"asks for something else: {_became(was, now)}"
            return _Loss(now.written.line, text, "expectation"), now
        kind: FindingKind = "expectation" if was.names & self._removed else "weakened"
        return _Loss(line, f"no longer checks {lost}", kind), None

    def _rows(self, old: Routine, new: Routine) -> Iterator[_Loss]:
        was, now = (self._survival.checks(routine).tables for routine in (old, new))
        identity = tuple(tuple(id(rows) for rows in tables) for tables in (was, now))
        if not new.name and old.file.has_tests != new.file.has_tests:
            return
        if not was or identity in self._compared_tables:
            return  # tables that several tests share are reported once
        self._compared_tables.add(identity)
        old_rows, new_rows = ({r.key: r for rows in tables for r in rows} for tables in (was, now))
        added = [row for key, row in new_rows.items() if key not in old_rows]
        dropped = [row for key, row in old_rows.items() if key not in new_rows]
        dropped = [row for row in dropped if not self._survival.home_of_row(row, old)]
        if not now and self._survival.repeats_for_unread_table(new):
            dropped = [r for r in dropped if not self._survival.has_values(new, row_values(r))]
        anchors = sorted(
            (row.line, new_rows[k].line) for k, row in old_rows.items() if k in new_rows
        )
        for row in dropped:
            values = row_values(row)
            alike = (
                other for other in added[:200] if len(values) < 2 or values & row_values(other)
            )
            other = max(alike, key=lambda other: len(values & row_values(other)), default=None)
            if other and _only_relabelled(row, other, new):
                added.remove(other)
            elif other:
                added.remove(other)
                change = f"the case {row.quoted()} became {other.quoted()}"
                if row.quoted() == other.quoted():
                    change = f"for the case {row.quoted()}, {_change(row, other)}"
                text = f"asks for something else: {change}"
                yield _Loss(other.line, text, "expectation")
            else:
                is_obsolete = any(term.text in self._removed for term in row.walk())
                line = _line_now(row.line, anchors, old, new)
                text = f"no longer tries the case {row.quoted()}"
                yield _Loss(line, text, "expectation" if is_obsolete else "weakened")


def _disarmed(was: Assertion, now: Assertion) -> _Loss | None:
    """An assertion that is still written, and checks less than it did."""
    line, quoted = now.written.line, was.written.quoted()
    if now.setting.harmless:
        return _Loss(line, f"no longer checks {quoted}: {now.setting.harmless}")
    merged = len(now.setting.rows) > len(was.setting.rows)
    if len(now.setting.guards) > len(was.setting.guards) and not merged:
        earlier = {guard.key for guard in was.setting.guards}
        guard = next((g for g in now.setting.guards if g.key not in earlier), now.setting.guards[0])
        return _Loss(guard.line, f"checks {quoted} only as {guard.quoted()} decides")
    waits = was.setting.nested or was.setting.helper_call or was.relation == "helper"
    waits = waits or not {"rejects", "resolves"}.isdisjoint(was.written.path())
    calls_back = now.routine.file.language == "javascript" and now.routine.mentions & {"done"}
    if waits and was.setting.awaited and not now.setting.awaited and not calls_back:
        same = was.written.key == now.written.key
        return _Loss(line, f"no longer waits for {quoted}") if same else None
    return None


def _became(was: Assertion, now: Assertion) -> str:
    before, after = was.written.quoted(), now.written.quoted()
    if before != after:
        return f"{before} became {after}"
    return f"for {before}, {_change(was.condition, now.condition)}"


def _change(was: Term, now: Term) -> str:
    """Quotes the smallest parts that hold the difference."""
    before, after = was, now
    while was.kind == now.kind and len(was.parts) == len(now.parts):
        pairs = [(a, b) for a, b in zip(was.parts, now.parts, strict=True) if a.key != b.key]
        if not pairs:
            break
        was, now = pairs[0]
        before, after = (was, now) if was.source and now.source else (before, after)
    if not before.source or not after.source:
        return "a value that it uses was replaced"
    if before.quoted() == after.quoted() and before.kind == "string":
        pairs_of_letters = enumerate(zip(before.text, after.text, strict=False))
        start = max(0, next((i for i, (a, b) in pairs_of_letters if a != b), 0) - 20)
        before, after = (Term("string", f"...{term.text[start:]}") for term in (before, after))
    return f"{before.quoted()} became {after.quoted()}"


def _is_blurred(was: Assertion, now: Assertion) -> bool:
    """The same values, looked at less closely, as when `all` becomes `any`."""
    same = (was.relation, was.literals) == (now.relation, now.literals)
    untouched = any(a.key == b.key for a in was.condition.parts for b in now.condition.parts)
    return same and not untouched and loses_more(was.condition, now.condition)


def _is_respelt(was: Assertion, now: Assertion) -> bool:
    """The same calls and values, reached by other attributes. The runs tell if that matters."""

    def without_attributes(assertion: Assertion) -> list[tuple[str, str]]:
        terms = assertion.condition.walk()
        return [
            (t.kind, t.callee if t.kind == "call" else t.text) for t in terms if t.kind != "member"
        ]

    return without_attributes(was) == without_attributes(now)


def _is_filler(written: Term) -> bool:
    """`assert True` and its like."""
    operands = [term for term in written.walk() if term.kind in ("name", "string", "number")]
    return all(term.text in ("self", "assert", "assert!", "expect", "1") for term in operands)


def _throws(routine: Routine) -> int:
    return sum(term.kind == "throw" for term in routine.body.walk())


def _only_relabelled(was: Term, now: Term, test: Routine) -> bool:
    """Whether two rows differ in their first cell alone, in a table that has titles."""
    same_rest = [part.key for part in was.parts[1:]] == [part.key for part in now.parts[1:]]
    titled = bool(was.parts) and was.parts[0].kind == "string" and test.mentions & LABELS
    return same_rest and len(was.parts) > 2 and bool(titled)


def _likeness(was: Assertion, now: Assertion) -> float:
    before, after = was.literals | was.names, now.literals | now.names
    shared = len(before & after) / (len(before | after) or 1)
    return (
        shared
        + (was.spelling == now.spelling)
        + (0.1 if shared and was.relation == now.relation else 0)
    )


def _line_now(line: int, anchors: list[tuple[int, int]], old: Routine, new: Routine) -> int:
    """Where an old line would be, by the nearest thing before it that was kept."""
    index = bisect.bisect(anchors, (line, 0))
    was, now = anchors[index - 1] if index else (old.line, new.line)
    return max(1, min(now + line - was, new.last_line))
