"""Reads what Rust's test harness prints.

Tests can print lines like its own, and with -q it names none that pass. But it always ends with
the names of the failures and the counts, and it can list its tests. Those settle any doubt.
"""

import re
from collections import Counter
from collections.abc import Callable

from .invocation import summary

_COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")
_START = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_COUNTS = re.compile(
    r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; (\d+) measured;.*\n",
    re.MULTILINE,
)
_MODE = r"(?: - should panic| - compile fail| - compile)?"
_RESULT = re.compile(
    rf"^test (.+?){_MODE} \.\.\. (ok|FAILED|ignored)(?:, (.*)| <.*>)?$|^(\S.*?) --- (FAILED)$",
    re.MULTILINE,
)
_OVERFLOW = re.compile(r"^thread '(.+)'(?: \(\d+\))? has overflowed its stack", re.MULTILINE)
_OUTCOMES = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}

Lister = Callable[[bool], list[str] | None]  # the names of all chosen tests, or of the ignored


class LibtestOutput:
    """`is_captured` is false where tests print straight into the harness's own lines.

    A binary prints one batch of tests. Rustdoc may print several, one after another.
    """

    def __init__(
        self, text: str, listed: Lister, *, is_captured: bool = True, has_batches: bool = False
    ) -> None:
        self._text = _COLOUR.sub("", text)
        self.outcomes: dict[str, str] = {}
        self.without_end: list[str] = []
        self._reasons: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._failed: set[str] = set()
        start = _START.search(self._text)
        self.began = self.finished = start is not None
        while start:
            end = self._read_batch(start, has_batches)
            start = _START.search(self._text, end) if has_batches else None
        if not self.began:
            return
        failed = {name for name, outcome in self.outcomes.items() if outcome == "failed"}
        agrees = Counter(self.outcomes.values()) == self._counts and failed == self._failed
        if not (self.finished and agrees and is_captured):
            self._settle(listed)

    def message(self, name: str) -> str:
        if self.outcomes[name] != "failed":
            return self._reasons.get(name, "")
        spelled = re.escape(name)
        section = re.search(rf"^---- {spelled} stdout ----\n", self._text, re.MULTILINE)
        if section:
            said = re.split(r"\n---- |\nfailures:\n", self._text[section.end() :], maxsplit=1)[0]
            panic = re.search(r"^thread '.*panicked at", said, re.MULTILINE)
        else:
            said = self._text
            panic = re.search(rf"thread '{spelled}'.*(?:panicked at|(?=has overflowed))", said)
        if panic:
            said = re.split(r"\nnote: |\nstack backtrace:", said[panic.end() :], maxsplit=1)[0]
            place, _, rest = said.partition("\n")
            said = f"{place} {rest}"
        return summary(said.splitlines()) if section or panic else ""

    def _read_batch(self, start: re.Match[str], has_batches: bool) -> int:
        """Returns where it ends."""
        ends = [
            found
            for found in _COUNTS.finditer(self._text, start.end())
            if sum(map(int, found.groups())) == int(start[1])
        ]
        end = ends[0 if has_batches else -1] if ends else None
        batch = self._text[start.end() : end.start() if end else None]
        progress = re.split(r"\n\n(?:failures|successes):\n", batch, maxsplit=1)[0]
        for found in _RESULT.finditer(progress):
            name = found[1] or found[4]
            self.outcomes[name] = _OUTCOMES[found[2] or found[5]]
            self._reasons[name] = found[3] or ""
        if end is None:
            self.finished = False
            self.outcomes |= dict.fromkeys(_OVERFLOW.findall(batch), "failed")
            return len(self._text)
        passed, failed, ignored, measured = map(int, end.groups())
        self._counts.update(passed=passed + measured, failed=failed, skipped=ignored)
        names = batch.rpartition("\nfailures:\n")[2].splitlines() if failed else []
        self._failed.update(name[4:] for name in names if name.startswith("    "))
        return end.end()

    def _settle(self, listed: Lister) -> None:
        names = listed(False)
        if names is not None:
            self.outcomes = {name: self.outcomes[name] for name in names if name in self.outcomes}
            self.without_end = [name for name in names if name not in self.outcomes]
        if not self.finished:
            return
        self.without_end = []
        ignored = set(listed(True) or ()) if self._counts["skipped"] else set()
        ignored.intersection_update(names or ())
        is_complete = names is not None and len(names) == self._counts.total()
        if is_complete and len(ignored) == self._counts["skipped"]:
            self.outcomes = {
                name: "skipped" if name in ignored else "passed" for name in names or ()
            }
        else:
            self.outcomes = {
                n: outcome for n, outcome in self.outcomes.items() if outcome != "failed"
            }
        self.outcomes |= dict.fromkeys(sorted(self._failed), "failed")


def listed_names(listing: str) -> list[str]:
    return re.findall(r"^(.+): (?:test|benchmark)$", listing, re.MULTILINE)
