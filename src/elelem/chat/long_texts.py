"""A long text on the input line is shown by its two ends, as drawing all of it would take long."""

import re

LONGEST_SHOWN = 10_000
_END = 120  # characters
_MARK = re.compile(r"\[… [\d,]+ more characters, #\d+ …\]")


class LongTexts:
    def __init__(self) -> None:
        self._middles: dict[str, str] = {}

    def fold(self, text: str) -> str:
        if len(text) <= LONGEST_SHOWN:
            return text
        text = self.unfold(text)
        middle = text[_END:-_END]
        mark = f"[… {len(middle):,} more characters, #{len(self._middles) + 1} …]"
        self._middles[mark] = middle
        return text[:_END] + mark + text[-_END:]

    def unfold(self, text: str) -> str:
        return _MARK.sub(lambda mark: self._middles.get(mark[0], mark[0]), text)

    def mark_at_end(self, text: str) -> str:
        return next((mark for mark in self._middles if text.endswith(mark)), "")
