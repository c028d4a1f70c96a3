"""HTML as text."""

import re
from collections.abc import Iterator
from html import unescape

# Every branch consumes all it scans, even with no closing mark, so damaged pages take linear time.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <(?P<hidden>script|style|template|svg|noscript)\b
        (?:[^>]*+(?<=/)> | .*?(?:</(?P=hidden)\s*>|\Z))
      | <(?P<name>/?[a-z][a-z0-9-]*+|[!?])
        (?P<attributes>(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+) >?
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_BLOCK = re.compile(
    r"/?(address|article|aside|blockquote|br|d[dlt]|div|figure|footer|form|h[1-6r]|header|li|main"
    r"|nav|[ou]l|p|pre|section|table|title|tr)"
)


def pieces(html: str) -> Iterator[tuple[str, str, str]]:
    """Each tag's name (`/a` for a closing one) and attributes, with the text before it."""
    end = 0
    for tag in _MARKUP.finditer(html):
        yield (
            unescape(html[end : tag.start()]),
            (tag["name"] or "").lower(),
            tag["attributes"] or "",
        )
        end = tag.end()
    yield unescape(html[end:]), "", ""


def visible_text(html: str) -> str:
    """What a reader sees, one block to a line. Preformatted text keeps its spacing."""
    lines: list[str] = []
    line: list[str] = []
    preformatted = False
    for text, tag, _ in pieces(html):
        line += [text, " " if tag in ("td", "th") else ""]
        if _BLOCK.fullmatch(tag):
            whole = "".join(line)
            lines.append(whole.strip("\r\n") if preformatted else " ".join(whole.split()))
            line.clear()
            preformatted = tag == "pre" or (preformatted and tag != "/pre")
    lines.append(" ".join("".join(line).split()))
    return "\n".join(filter(str.strip, lines))
