"""An installed Python distribution, as its `.dist-info` or `.egg-info` folder describes it."""

import base64
import csv
import hashlib
import os
import re
from functools import cached_property

from elelem.proof.dependencies.files import read, read_text


class Distribution:
    def __init__(self, packages: str, folder: str) -> None:
        self.packages, self.folder = packages, folder
        self.name = re.sub(r"-.*|\.\w+-info$", "", folder)
        # By path from `packages`: the hash, as `sha256=...`, and the size. Either may be empty.
        self.record: dict[str, tuple[str, str]] = {}
        for line in self._text("RECORD").splitlines():
            row = _quoted_row(line) if line.startswith('"') else line.rsplit(",", 2)
            if len(row) == 3 and not row[0].endswith(".pyc"):
                is_plain = not row[0].startswith(("/", "./"))
                self.record[row[0] if is_plain else self._relative(row[0])] = row[1], row[2]

    def _relative(self, path: str) -> str:
        return os.path.relpath(os.path.join(self.packages, path), self.packages)

    def _text(self, name: str) -> str:
        return read_text(f"{self.packages}/{self.folder}/{name}")

    @cached_property
    def entry_points(self) -> dict[str, dict[str, str]]:
        """The module that each one names, by group and name."""
        groups: dict[str, dict[str, str]] = {}
        group: dict[str, str] = {}
        for line in map(str.strip, self._text("entry_points.txt").splitlines()):
            name, equals, target = line.partition("=")
            if line.startswith("["):
                group = groups.setdefault(line.strip("[] "), {})
            elif equals:
                group[name.strip()] = target.partition(":")[0].strip()
        return groups

    def top_names(self) -> set[str]:
        """The packages and modules of one that lists no files."""
        return {self.name.lower(), *self._text("top_level.txt").split()}

    def matches(self, path: str) -> bool:
        """Whether a file is as recorded. One that cannot be read, or has no hash, counts as so."""
        algorithm, _, recorded = self.record[path][0].partition("=")
        content = read(os.path.normpath(f"{self.packages}/{path}"))
        if content is None or algorithm not in ("sha256", "sha384", "sha512"):
            return True
        digest = hashlib.new(algorithm, content).digest()
        encoded = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        return recorded.rstrip("=") in (encoded, digest.hex())


def _quoted_row(line: str) -> list[str]:
    try:
        return next(csv.reader([line]))
    except csv.Error:
        return []
