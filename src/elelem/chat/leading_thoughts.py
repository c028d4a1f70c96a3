"""Tells a streamed reply from the reasoning that some servers leave at its start, in tags."""

import re

from elelem.host.recovery.endings import REASONING_TAGS

_CLOSING_OF = {f"<{name}>": f"</{name}>" for name in REASONING_TAGS}
_LONGEST_TAG = max(map(len, _CLOSING_OF.values()))


class LeadingThoughts:
    """For one reply. Text is held back only while it may be the start of a tag."""

    def __init__(self) -> None:
        self._held, self._closing, self._is_past = "", "", False

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the reply that can be shown now, in that order."""
        thought, text, self._held = "", self._held + text, ""
        while not self._is_past:
            if self._closing:
                if not (end := re.search(self._closing, text, re.IGNORECASE)):
                    cut = text.rfind("<")
                    if cut >= 0 and self._closing.startswith(text[cut:].lower()):
                        text, self._held = text[:cut], text[cut:]
                    return thought + text, ""
                thought, text = thought + text[: end.start()], text[end.end() :]
                self._closing = ""
            start = text.lstrip()[:_LONGEST_TAG].lower()
            if opening := next(filter(start.startswith, _CLOSING_OF), None):
                self._closing, text = _CLOSING_OF[opening], text.lstrip()[len(opening) :]
            elif any(tag.startswith(start) for tag in _CLOSING_OF):
                self._held = text
                return thought, ""
            else:
                self._is_past = True
        return thought, text

    def finish(self) -> tuple[str, str]:
        """What was held back."""
        return (self._held, "") if self._closing else ("", self._held)
