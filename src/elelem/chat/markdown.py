"""Markdown as it streams, a line at a time."""

import re

from markdown_it import MarkdownIt
from rich.box import Box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from elelem.chat.highlight import Highlighter
from elelem.chat.screen import Screen
from elelem.chat.text_stream import TextStream
from elelem.host.text import visible

_LONGEST_STYLED = 10_000  # characters of one line
_TABLE_ROWS = 200  # held back to size the columns; a longer table comes in parts
_FENCE = re.compile(r"( *)(`{3,}|~{3,}) *([^`\s]*)[^`]*$")
_ITEM = re.compile(r"( {0,40})([-*+]|\d{1,9}[.)]) +")
_HEADING = re.compile(r" {0,3}#{1,6} +")
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,}) *$")
_UNDER_HEAD = re.compile(r"[ |:-]+$")
_RULE_UNDER_HEAD = Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_INLINE = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("image")
# 2*3*4 is not 234 with its 3 in italics.
_OPERATOR = re.compile(r"(?<=[A-Za-z0-9)])(?:\*(?=[A-Za-z0-9(])|\*\*(?=\d))")
_STAND_IN = "\x01"  # no text holds it, since controls have been spelt out
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}


class MarkdownStream(TextStream):
    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._console = Console(
            force_terminal=True, color_system="standard", no_color=not screen.coloured
        )
        self._table: list[str] = []
        self._fence = self._indent = ""
        self._highlighter = Highlighter(screen, "")

    def finish(self) -> list[str]:
        return super().finish() + self._end_table()

    def preview(self) -> list[str]:
        tail = self._cleaned(self._tail)
        if self._fence or self._table or tail.lstrip().startswith(("|", "```")):
            lines = [line for line in (*self._table[-10:], tail) if line.strip(" `")]
            return [f"  {self._screen.fit(line, 2)}" for line in lines]
        return self._prose(tail) if tail else []

    def _line(self, line: str) -> list[str]:
        fence = _FENCE.match(line) if len(line) < 200 else None
        if self._fence:
            if fence and fence[2].startswith(self._fence) and not fence[3]:
                self._fence = ""
                return []
            code = self._highlighter.line(line.removeprefix(self._indent))
            return [f"  {self._indent}{code}" if code else ""]
        if line.lstrip().startswith("|") and len(line) <= _LONGEST_STYLED:
            self._table.append(line)
            return self._end_table() if len(self._table) >= _TABLE_ROWS else []
        rows = self._end_table()
        if fence:
            self._indent, self._fence = fence[1], fence[2]
            self._highlighter = Highlighter(self._screen, fence[3])
            return rows
        return rows + self._prose(line)

    def _prose(self, line: str) -> list[str]:
        paint = self._screen.paint
        if len(line) > _LONGEST_STYLED or not line.strip():
            return [line.rstrip()]
        if _RULE.match(line):
            return [paint("─" * min(self._screen.width, 40), "dim")]
        if heading := _HEADING.match(line):
            return self._render(_inline(line[heading.end() :], "bold"))
        if item := _ITEM.match(line):
            first = f"{item[1]}{'-' if len(item[2]) == 1 else item[2]} "
            return self._render(_inline(line[item.end() :]), first, " " * len(first), len(first))
        if line.lstrip().startswith(">"):
            bar = paint("│ ", "dim")
            return self._render(_inline(line.lstrip()[1:].lstrip(), "italic"), bar, bar, 2)
        indent = " " * min(len(line) - len(line.lstrip()), self._screen.width // 2)
        return self._render(_inline(line.lstrip()), indent, indent, len(indent))

    def _end_table(self) -> list[str]:
        lines, self._table = self._table, []
        if len(lines) < 2 or not _UNDER_HEAD.match(lines[1]):
            return [row for line in lines for row in self._prose(line)]
        head, alignments, *body = (
            re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
            for line in lines
        )
        table = Table(box=_RULE_UNDER_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for index in range(max(map(len, (head, *body)))):
            mark = "".join(alignments[index : index + 1]).strip()
            right = mark.endswith(":") and not mark.startswith(":")
            title = _inline("".join(head[index : index + 1]).strip())
            table.add_column(title, justify="right" if right else "left", overflow="fold")
        if len(table.columns) * 8 > self._screen.width:  # the columns would be too narrow to read
            return [row for line in lines for row in self._prose(line)]
        for cells in body:
            table.add_row(*(_inline(cell.strip().replace("\\|", "|")) for cell in cells))
        return self._render(table)

    def _render(
        self, what: RenderableType, first: str = "", rest: str = "", margin: int = 0
    ) -> list[str]:
        self._console.size = max(self._screen.width - margin - 1, 8), 1000
        with self._console.capture() as capture:
            self._console.print(what)
        rows = capture.get().removesuffix("\n").split("\n")
        return [(rest if n else first) + row.rstrip() for n, row in enumerate(rows)]


def _inline(source: str, style: str = "") -> Text:
    text, styles, target = Text(style=style), list[str](), ""
    source = _OPERATOR.sub(lambda stars: _STAND_IN * len(stars[0]), source)
    for token in _INLINE.parseInline(source)[0].children or ():
        name = token.type.rpartition("_")[0]
        if token.markup == "__":  # far more often part of a name, as in __init__.py, than bold
            text.append("__", " ".join(styles))
        elif name in _STYLES and token.nesting > 0:
            styles.append(_STYLES[name])
            target = str(token.attrs.get("href", target))
        elif name in _STYLES:
            styles.pop()
            if name == "link" and not text.plain.endswith(target):
                text.append(f" ({visible(target)})", "dim")
        else:  # an entity such as &#13; becomes a control character only here
            code = ["cyan"] if token.type == "code_inline" else []
            text.append(visible(token.content.replace(_STAND_IN, "*")), " ".join(styles + code))
    return text
