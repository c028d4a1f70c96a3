"""Any HTML, however damaged, as a tree that is shallow and small enough to convert.

Beautiful Soup's own use of `html.parser` takes quadratic time on a tag that never ends, and nests
each unclosed `<li>` or `<p>` in the last until the converter's recursion fails.
"""

import re
from collections import Counter
from html.parser import HTMLParser

from bs4 import BeautifulSoup, Tag

# Past these limits an element loses its formatting, and keeps its text.
MAX_DEPTH = 60
MAX_DEPTH_OF_A_KIND = 8
MAX_ELEMENTS = 100_000

BLOCKS = {
    *("address", "article", "aside", "blockquote", "div", "footer", "header", "main", "nav"),
    *("section", "title", "h1", "h2", "h3", "h4", "h5", "h6", "br", "hr", "p", "pre"),
    *("dd", "dl", "dt", "li", "ol", "ul", "caption", "table", "tr", "figcaption", "figure"),
    *("details", "summary", "fieldset", "form", "option"),
}
_CELLS = {"td", "th"}
_KEPT = BLOCKS | _CELLS | {"a", "b", "base", "code", "del", "em", "i", "img", "kbd", "s", "strong"}
_HIDDEN = ("noscript", "script", "style", "svg", "template")
# These end an `<svg>` that was left open, except in those parts of it that may hold HTML.
_NEVER_IN_SVG = BLOCKS - {"title"} | {"b", "code", "em", "i", "img", "span", "strong"}
_HTML_IN_SVG = ("desc", "foreignobject", "script", "style", "title")
_EMPTY = {"base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
# The open elements that a start tag closes, since HTML lets their end tags be left out.
_CLOSES = {name: {"p"} for name in BLOCKS - {"br"}} | {
    "a": {"a"},
    "li": {"p", "li"},
    "dd": {"p", "dd", "dt"},
    "dt": {"p", "dd", "dt"},
    "option": {"option"},
    "td": {"p", *_CELLS},
    "th": {"p", *_CELLS},
    "tr": {"p", "tr", *_CELLS},
}


def parse(html: str) -> BeautifulSoup:
    """Only what a reader sees, and of its elements only those that give text a shape."""
    # html.parser raises on these two. A browser reads a comment, and a replacement character.
    html = re.sub(r"&#[0-9]{100,}", "&#0", html.replace("<![", "<! ["))
    builder = _TreeBuilder()
    builder.feed(html + "\n")  # with no `close`: as in a browser, an unfinished tag is dropped
    builder.end_text()
    return builder.soup


class _TreeBuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.soup = BeautifulSoup("", "html.parser")
        self._parent: Tag = self.soup
        self._open: list[tuple[str, bool]] = []  # each open tag, and whether it is in the tree
        self._open_by_name: Counter[str] = Counter()
        self._depth = self._hidden = self._elements = 0
        self._text: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_open = self._open_by_name.get
        if is_open("svg") and tag in _NEVER_IN_SVG and not any(map(is_open, _HTML_IN_SVG)):
            self.handle_endtag("svg")
        while self._open and self._open[-1][0] in _CLOSES.get(tag, ()):
            self._close_innermost()
        kept = tag in _KEPT and not self._hidden and self._has_room_for(tag)
        if kept:
            self.end_text()
            element = self.soup.new_tag(tag, attrs={name: text or "" for name, text in attrs})
            self._parent.append(element)
            self._parent = element
            self._elements += 1
        else:
            self._separate(tag)
        self._open.append((tag, kept))
        self._open_by_name[tag] += 1
        self._depth += kept
        self._hidden += tag in _HIDDEN
        if tag in _EMPTY:
            self._close_innermost()

    def handle_endtag(self, tag: str) -> None:
        remaining = self._open_by_name[tag]
        while remaining and self._open_by_name[tag] == remaining:
            self._close_innermost()

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._text.append(data)

    def end_text(self) -> None:
        if self._text:
            self._parent.append("".join(self._text))
            self._text.clear()

    def _has_room_for(self, tag: str) -> bool:
        if self._elements >= MAX_ELEMENTS:
            return False
        if tag in ("a", "pre") and not self._open_by_name[tag]:  # these matter at any depth
            return True
        return self._depth < MAX_DEPTH and self._open_by_name[tag] < MAX_DEPTH_OF_A_KIND

    def _close_innermost(self) -> None:
        tag, kept = self._open.pop()
        self._open_by_name[tag] -= 1
        self._depth -= kept
        self._hidden -= tag in _HIDDEN
        if kept:
            self.end_text()
            self._parent = self._parent.parent or self.soup
        elif tag not in _EMPTY:
            self._separate(tag)

    def _separate(self, tag: str) -> None:
        """Keep the words on either side of an element that is left out from running together."""
        if tag in BLOCKS:
            self.handle_data("\n")
        elif tag in _CELLS:
            self.handle_data(" ")
