"""Asks a model about one function at a time, afresh each time, and moves down the ranking.

A small model copies a failed attempt that it is shown, so it is never told of one. The samples for
a function share their prompt, which the server then reads only once.
"""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from msgspec.structs import replace

from elelem.proof.locating.statements import CodeFile, Statement
from elelem.repair import prompts
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis
from elelem.repair.excerpts import Excerpt, indent_of
from elelem.repair.missing_definitions import MissingDefinition, missing_definition
from elelem.repair.mutations import Mutator
from elelem.repair.small_model import Sample, SmallModel
from elelem.repair.tester import Tester
from elelem.repair.workbench import Deadline

MAX_FUNCTIONS, MAX_VISITS = 8, 12
_LINES_REPLACED, _LINES_FILLED_IN, _LONGEST_LINE_SPAN = 4, 6, 6
_LIKELY_SLIP, _SECOND_HAND, _MOST_VARIATIONS = 0.3, 0.5, 50
_SHORT = 700  # characters of a function that is quick to write again
_END_OF_CODE = ("```", "\n#", "\nprint(", "\nassert ", "\nif __name__", "\ndef test", "\nconsole.")
_SIDESTEPS = re.compile(r"\b(try|except|catch|pass|noqa|ignore|exit)\b")

Tell = Callable[[Statement], None]


class _Suspect:
    """`lines` are the statements in the excerpt, the likeliest first."""

    def __init__(self, first: Statement, weight: float) -> None:
        self.excerpt, self.weight, self.visits = Excerpt(first), weight, 0
        self.lines: list[Statement] = []

    def spans(self, visit: int, count: int) -> list[range]:
        """Each visit goes on down the list. Of a function's first line, only a default can err."""
        lines = (s for s in self.lines if s.whole is not s or "=" in s.file.line(s.line))
        spans = dict.fromkeys(map(self.excerpt.span_of, lines))
        short = [span for span in spans if 0 < len(span) <= _LONGEST_LINE_SPAN]
        return [short[(visit * count + n) % len(short)] for n in range(min(count, len(short)))]

    def shows(self, statement: Statement) -> bool:
        return statement.file is self.excerpt.file and statement.line in self.excerpt.numbers


class Sampler:
    def __init__(self, model: SmallModel, diagnosis: Diagnosis, tester: Tester, task: str) -> None:
        self._model, self._diagnosis, self._code = model, diagnosis, diagnosis.code
        self._tester, self._task = tester, task
        self._suspects = _suspects(statement for statement, _ in diagnosis.ranked)
        self._seeds, self._tried = itertools.count(1), set[tuple[str, bytes]]()
        self.missing = missing_definition(diagnosis)

    async def search(self, until: Deadline, tell: Tell) -> list[Candidate]:
        """The next changes that pass the tests which concern them, or none."""
        while until.left and self._suspects:
            suspect = max(self._suspects, key=lambda each: each.weight / (1 + each.visits))
            if suspect.visits == MAX_VISITS:
                break
            tell(suspect.excerpt.near)
            if passed := await self._next_that_pass(self._visit(suspect), until):
                return passed
        return []

    async def write_what_is_missing(self, until: Deadline, tell: Tell) -> list[Candidate]:
        assert self.missing
        tell(self.missing.after)
        return await self._next_that_pass(self._new_definitions(self.missing), until)

    def look_first_at(self, statement: Statement) -> None:
        """Where one change passes, the fault is likely to be."""
        if not (suspect := next((each for each in self._suspects if each.shows(statement)), None)):
            suspect = _Suspect(statement, 0)
            suspect.lines = [s for s, _ in self._diagnosis.ranked if suspect.shows(s)]
            self._suspects += [suspect] if suspect.lines else []
        suspect.weight = 1.5

    async def _next_that_pass(
        self, batches: AsyncIterator[list[Candidate]], until: Deadline
    ) -> list[Candidate]:
        while until.left:
            try:
                async with asyncio.timeout(until.left):
                    batch = await anext(batches, None)
            except TimeoutError:
                break
            if batch is None:
                break
            batch = list(filter(self._admit, batch))
            near_misses = self._variations(batch[0]) if batch else []
            if passed := await self._tester.those_that_pass(batch, near_misses):
                return passed
        return []

    def _variations(self, written: Candidate) -> list[Candidate]:
        """A model often has the right idea, and the wrong operator or number."""
        if not self._diagnosis.says_what_is_right or written.new.count("\n") > 2:
            return []
        file, new, at = (
            CodeFile(written.file.path, written.content),
            written.new.encode(),
            written.start,
        )
        line = written.content.count(b"\n", 0, at) + 1
        statements = {s: 0 for n in range(written.new.count("\n") + 1) for s in file.at(line + n)}
        mutator = Mutator(self._diagnosis.failures)
        changes = [each for s in statements for each in mutator.changes_to(s, _LIKELY_SLIP)]
        changes.sort(key=lambda each: -each.likelihood)
        return [
            replace(
                written,
                new=(new[: c.start - at] + c.new.encode() + new[c.end - at :]).decode(),
                likelihood=c.likelihood * _SECOND_HAND,
            )
            for c in changes
            if at <= c.start <= c.end <= at + len(new)
        ][:_MOST_VARIATIONS]

    def _admit(self, candidate: Candidate) -> bool:
        """Notes it as tried. False for a repeat, a changed assertion, or a dodge of a crash."""
        key = candidate.file.path, b"".join(candidate.content.splitlines())
        is_new = key not in self._tried
        self._tried.add(key)
        old = candidate.file.content[candidate.start : candidate.end].decode(errors="replace")
        if re.findall(r"assert.*", old) != re.findall(r"assert.*", candidate.new):
            return False
        does_less = candidate.new.count("\n") < old.count("\n") or (
            len(_SIDESTEPS.findall(candidate.new)) > len(_SIDESTEPS.findall(old))
        )
        return is_new and (self._diagnosis.says_what_is_right or not does_less)

    async def _visit(self, suspect: _Suspect) -> AsyncIterator[list[Candidate]]:
        excerpt, visit = suspect.excerpt, suspect.visits
        suspect.visits += 1
        failures = self._diagnosis.failures
        failure = prompts.failure_text(failures[visit // 2 % len(failures)], self._code, excerpt)
        prompt = prompts.about_a_fault(excerpt, failure, self._task)
        heat = 0.9 if visit else 0.0
        if excerpt.is_whole:
            yield await self._rewrite(excerpt, prompt, "", heat)
        for span in suspect.spans(visit, _LINES_REPLACED):
            yield await self._replace_line(excerpt, prompt, span, heat)
        if (excerpt.is_whole and excerpt.size <= _SHORT) or visit:
            cause = await self._ask(prompt, "The bug is that", ("\n",), 60, max(heat, 0.5))
            thought = f"The bug is that{cause.rpartition('.')[0] or cause}. The corrected code:\n"
            yield await self._rewrite(excerpt, prompt, thought, 0.3)
        # A model that sees the fault may copy it, though it knows how such a function goes.
        prompt = prompts.without_the_fault(excerpt, prompts.test_text(failures[0], self._code))
        for span in sorted(suspect.spans(visit, _LINES_FILLED_IN), key=lambda span: span.start):
            yield await self._fill_in(excerpt, prompt, span, heat)
        if visit and excerpt.size <= _SHORT and excerpt.is_whole and excerpt.whole.functions:
            yield await self._rewrite(excerpt, prompt, "", 0.9 if visit > 1 else 0)

    async def _rewrite(
        self, excerpt: Excerpt, prompt: str, thought: str, heat: float
    ) -> list[Candidate]:
        first = excerpt.lines[0] if excerpt.is_whole and excerpt.whole.functions else ""
        first += "\n" * bool(first)  # a token may hold both a colon and the break after it
        opening = f"{thought}{excerpt.fence}\n{first}"
        if first.endswith(":\n") and excerpt.lines[1:]:  # or it takes its time over a docstring
            opening += f'{indent_of(excerpt.lines[1])}"""Corrected."""\n'
        rest = await self._ask(prompt, opening, _END_OF_CODE, 60 + excerpt.size // 2, heat)
        written = _one_definition(first + rest) if first else rest
        return list(excerpt.changes_in(written, range(len(excerpt.lines))))

    async def _replace_line(
        self, excerpt: Excerpt, prompt: str, span: range, heat: float
    ) -> list[Candidate]:
        margin = indent_of(excerpt.lines[span.start])
        old = [line.removeprefix(margin) for line in excerpt.lines[span.start : span.stop]]
        opening = f"The bug is here:\n{excerpt.fenced(old)}\nIt should be:\n{excerpt.fence}\n"
        written = await self._ask(prompt, opening, ("```",), 30 + len("".join(old)) // 2, heat)
        lines = [margin + line for line in written.split("\n") if line.strip()]
        # It may go on to write the lines that follow, or stop short.
        choices = dict.fromkeys("\n".join(lines[:count]) for count in (len(old), len(lines)))
        return [each for text in choices if text for each in excerpt.changes_in(text, span)]

    async def _fill_in(
        self, excerpt: Excerpt, prompt: str, span: range, heat: float
    ) -> list[Candidate]:
        """The line that it writes next may be the right one, or one that is missing."""
        if not span.start:
            return []
        opening = "\n".join([excerpt.fence, *excerpt.lines[: span.start], ""])
        written = await self._ask(prompt, opening, ("\n",), 40, heat)
        first = range(span.start, span.start + 1)
        choices = (written, f"{written}\n{excerpt.lines[span.start]}")
        return [
            each for text in choices if written.strip() for each in excerpt.changes_in(text, first)
        ]

    async def _new_definitions(self, missing: MissingDefinition) -> AsyncIterator[list[Candidate]]:
        prompt = prompts.for_new_code(missing.what, missing.tests, self._task)
        for heat in (0.0, *[0.8] * 5):
            opening = f"def {missing.name}("
            rest = await self._ask(prompt, f"```python\n{opening}", _END_OF_CODE, 300, heat)
            yield [missing.candidate(_one_definition(opening + rest))]

    async def _ask(
        self, prompt: str, opening: str, stop: Sequence[str], max_tokens: int, heat: float
    ) -> str:
        return await self._model.complete(
            Sample(prompt, opening, stop, max_tokens, heat, next(self._seeds))
        )


def _suspects(ranked: Iterable[Statement]) -> list[_Suspect]:
    found: list[_Suspect] = []
    for statement in ranked:
        suspect = next((each for each in found if each.shows(statement)), None)
        if not suspect and len(found) < MAX_FUNCTIONS:
            found.append(suspect := _Suspect(statement, 1 / (1 + len(found) * 0.7)))
        if suspect:
            suspect.lines.append(statement)
    return [suspect for suspect in found if suspect.excerpt.lines]


def _one_definition(written: str) -> str:
    """Without the examples and other functions that follow it."""
    first, *rest = written.split("\n")
    inside = itertools.takewhile(lambda line: not re.match(r"[^\s)\]}]", line), rest)
    return "\n".join([first, *inside]).rstrip()
