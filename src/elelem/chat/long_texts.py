"""A long text on the input line is shown by its two ends, as drawing all of it would take long."""

import re

from elelem.host.errors import HostError

LONGEST_SHOWN = 10_000
_END_CHARACTERS, _END_LINES = 120, 3
_MARK = re.compile(r"\[… [\d,]+ more characters, #\d+ …\]")


class LongTexts:
    def __init__(self) -> None:
        self._middles: dict[str, str] = {}

    def fold(self, text: str) -> str:
        if len(text) <= LONGEST_SHOWN:
            return text
        text = self.unfold(text)
        start = "".join(text[:_END_CHARACTERS].splitlines(keepends=True)[:_END_LINES])
        end = "".join(text[-_END_CHARACTERS:].splitlines(keepends=True)[-_END_LINES:])
        middle = text[len(start) : -len(end)]
        mark = f"[… {len(middle):,} more characters, #{len(self._middles) + 1} …]"
        self._middles[mark] = middle
        return start + mark + end

    def unfold(self, text: str) -> str:
        return _MARK.sub(lambda mark: self._middles.get(mark[0], mark[0]), text)

    def require_whole_marks(self, text: str) -> None:
        """Or a slip of a key would drop most of a paste, unseen."""
        rest = _MARK.sub(lambda mark: "" if mark[0] in self._middles else mark[0], text)
        for mark in self._middles:
            first_half, _, second_half = mark.partition(" more ")
            if first_half in rest or second_half in rest:
                raise HostError(f"the mark {mark} was edited; restore it, or delete all of it")

    def mark_at_end(self, text: str) -> str:
        return next((mark for mark in self._middles if text.endswith(mark)), "")
