"""Turns V8's counts into the watched lines that did not run."""

import re
from collections import defaultdict

from msgspec import Struct

from elelem.proof.reading.syntax import line_of, parse, walk
from elelem.proof.runners.probe import Probe, read_report


class CountedScript(Struct, frozen=True):
    """One loading of a file. Each range is a start, an end and a count, and inner ones prevail."""

    file: str
    ranges: list[tuple[int, int, int]]


def unrun_lines(probe: Probe, scripts: list[CountedScript]) -> dict[str, tuple[int, ...]]:
    """A file is left out if it was never loaded, or if what ran was not its very text."""
    unrun = {}
    for path, watched in probe.watch.lines.items():
        loadings = [script for script in scripts if script.file == path]
        content = read_report(probe.root / path) if loadings else None
        if content is None or not all(_covers(script, content) for script in loadings):
            continue
        if (words := _words_by_line(path, content, set(watched))) is not None:
            unrun[path] = tuple(
                line
                for line, offsets in sorted(words.items())
                if not any(_ran(script, offset) for script in loadings for offset in offsets)
            )
    return unrun


def _length(content: bytes) -> int:
    """As V8 counts: in UTF-16 units."""
    return len(content.decode(errors="replace").encode("utf-16-le")) // 2


def _covers(script: CountedScript, content: bytes) -> bool:
    return bool(script.ranges) and script.ranges[0][:2] == (0, _length(content))


def _words_by_line(path: str, content: bytes, lines: set[int]) -> dict[int, list[int]] | None:
    """Where each name, keyword and literal starts. A line of comments or brackets has none."""
    tree = parse(path, content)
    if tree is None:
        return None
    words = defaultdict(list)
    offset = position = 0
    for node in walk(tree):
        if node.child_count or node.type == "comment" or line_of(node) not in lines:
            continue
        if re.search(rb"\w", node.text or b""):
            offset += _length(content[position : node.start_byte])
            position = node.start_byte
            words[line_of(node)].append(offset)
    return words


def _ran(script: CountedScript, offset: int) -> bool:
    around = [(end - start, count) for start, end, count in script.ranges if start <= offset < end]
    # A function that is the whole file has the same range as the file, and the lower count.
    return not around or min(around)[1] > 0
