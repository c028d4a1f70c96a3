"""Chooses among the changes that pass, most of which may only suit the tests.

A fault usually reads oddly and its mend does not, while a change that passes by chance reads more
oddly than what it replaced. A model tells that in a second or two, without writing anything.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence

from elelem.repair.candidates import Candidate
from elelem.repair.small_model import SmallModel
from elelem.repair.tester import Tester
from elelem.repair.workbench import Deadline

_READ_OF_A_BATCH = 12
_CHARACTERS_BEFORE, _CHARACTERS_OF_IMPORTS, _WORDS_AFTER, _MOST_CHARACTERS = 700, 250, 5, 160
# Scores are natural logarithms: of a change's likelihood, plus what it gains in how it reads.
_BEYOND_DOUBT, _CONVINCING, _ACCIDENTAL = 6.0, 3.5, -9.0
_USUAL_SURPRISE = 0.6  # of a token, so that a change gains nothing by being shorter
_MOST_FOR_LESS_CODE, _FOR_THE_MODELS_OWN = 1.0, 8.0


class Finalists:
    """`accident` is a change that passed, but reads too oddly to be made."""

    def __init__(self, model: SmallModel | None, tester: Tester) -> None:
        self._model, self._tester = model, tester
        self._scores: dict[Candidate, float] = {}
        self._confirmed: set[Candidate] = set()
        self._surprises: dict[tuple[str, str], float] = {}
        self.accident: Candidate | None = None

    @property
    def leader(self) -> Candidate | None:
        return max(self._scores, key=self._scores.__getitem__, default=None)

    async def add(self, passed: Sequence[Candidate], until: Deadline) -> Candidate | None:
        """`passed` has the likeliest first. Gives a change if there is no need to look further."""
        for number, candidate in enumerate(passed[:_READ_OF_A_BATCH]):
            if number and not until.left:
                break
            score = await self._score(candidate)
            if score < _ACCIDENTAL:
                self.accident = self.accident or candidate
                continue
            self._scores[candidate] = score
            if score >= _BEYOND_DOUBT:
                break
        best = await self._best()
        return best if best and (not self._model or self._scores[best] >= _CONVINCING) else None

    async def first_that_makes_sense(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Of changes that mend only some of the tests."""
        for candidate in candidates:
            if await self._score(candidate) >= _ACCIDENTAL:
                return candidate
        return None

    async def _score(self, candidate: Candidate) -> float:
        gain = await self._gain(self._model, candidate) if self._model else 0
        is_as_written = candidate.by_model and candidate.likelihood == 1
        gain = max(gain + _FOR_THE_MODELS_OWN, 0) if is_as_written else gain
        return math.log(candidate.likelihood) + gain

    async def _best(self) -> Candidate | None:
        """Of those with which the whole check passes."""
        while (leader := self.leader) and leader not in self._confirmed:
            if await self._tester.confirm(leader):
                self._confirmed.add(leader)
            else:
                del self._scores[leader]
        return leader

    async def _gain(self, model: SmallModel, candidate: Candidate) -> float:
        """By how much the change makes the code less surprising."""
        content, start = candidate.file.content, candidate.start
        opening = content.rfind(b"\n", 0, candidate.near.whole.node.start_byte) + 1
        opening = 0 if opening < _CHARACTERS_OF_IMPORTS else opening
        if not candidate.near.functions or start - opening > _CHARACTERS_BEFORE:
            line = content.rfind(b"\n", 0, candidate.near.node.start_byte)
            opening = content.rfind(b"\n", 0, max(min(line, start) - _CHARACTERS_BEFORE, 0)) + 1
        before = content[min(opening, start) : start].decode(errors="replace")
        old, new = content[start : candidate.end].decode(errors="replace"), candidate.new
        after = content[candidate.end :][:_MOST_CHARACTERS].decode(errors="ignore")
        gain = 0.0
        shared, *rests = _from_where_they_differ(before + old + after, before + new + after)
        for text, sign in zip(rests, (1, -1), strict=True):
            key = shared[-2 * _CHARACTERS_BEFORE :], text[:_MOST_CHARACTERS]
            if key not in self._surprises:
                each = await model.surprises(*key)
                self._surprises[key] = sum(each) - _USUAL_SURPRISE * len(each)
            gain += sign * self._surprises[key]
        does_less = len(new) < 0.6 * len(old) and len(old) - len(new) > 8
        return min(gain, _MOST_FOR_LESS_CODE) if does_less or _orphans_a_name(candidate) else gain


def _orphans_a_name(candidate: Candidate) -> bool:
    """Whether something is then imported, and never used."""
    before, after = (
        Counter(re.findall(rb"[A-Za-z_]\w*", c))
        for c in (candidate.file.content, candidate.content)
    )
    imports = b" ".join(re.findall(rb"(?m)^\s*(?:from|import) .*", candidate.file.content))
    return any(after[name] == 1 < before[name] for name in re.findall(rb"\w+", imports))


def _from_where_they_differ(one: str, other: str) -> tuple[str, str, str]:
    """Their common start, and each one's rest, with enough after it to show whether that fits."""
    first, second = (re.findall(r"\s*(?:\w+|[^\w\s]+)", text) for text in (one, other))
    start, shortest = _count_alike(first, second), min(len(first), len(second))
    end = min(_count_alike(first[::-1], second[::-1]), shortest - start)
    rests = ("".join(each[start : len(each) - end + _WORDS_AFTER]) for each in (first, second))
    return "".join(first[:start]), next(rests), next(rests)


def _count_alike(one: list[str], other: list[str]) -> int:
    pairs = zip(one, other, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
