"""HTML as Markdown."""

import re
from urllib.parse import urljoin

from bs4 import Tag
from markdownify import MarkdownConverter

from elelem.web.tree import BLOCKS, parse

_LONGEST_BASE = 500  # characters; each link repeats the base, so a longer one is not applied
_UNREADABLE = ("data:", "javascript:")
_OWN_SHAPE = re.compile(r"blockquote|br|h[1-6r]|li|[ou]l|p|pre|table|tr")


def markdown(html: str, url: str) -> str:
    """What a reader sees of the page at `url`, with the whole address of each link."""
    soup = parse(html)
    if base := soup.find("base", href=True):
        url = _address(url, str(base["href"]))
    for element in soup.find_all(True):
        match element.name:
            case "a" if element.get("href"):
                element["href"] = _address(url, str(element["href"]))
                _keep_address(element)
            case "ol":
                _number_items(element)
            case "tr":
                element.name = "row"
            case "td" | "th":
                element.name = "cell"
            case name if name in BLOCKS and not _OWN_SHAPE.fullmatch(name):
                element.name = "div"
    converter = _Converter(heading_style="atx", escape_asterisks=False, escape_underscores=False)
    return converter.convert_soup(soup).strip()


def _address(base: str, link: str) -> str:
    link = link.strip()
    if link.lower().startswith(_UNREADABLE):
        return ""
    if link.startswith("#") or len(base) > _LONGEST_BASE:
        return link
    try:
        return urljoin(base, link)
    except ValueError:
        return link


def _keep_address(link: Tag) -> None:
    """The converter drops a link that has no words, such as an icon, or is inside inline code."""
    label = link.get("aria-label") or link.get("title")
    if label and not link.get_text().strip() and not link.find("img", alt=bool):
        link.string = str(label)
    around = list(link.parents)
    if all(each.name != "pre" for each in around):
        for each in around:
            if each.name in ("code", "kbd"):
                each.name = "span"


def _number_items(ordered_list: Tag) -> None:
    start = str(ordered_list.get("start"))
    first = int(start) if re.fullmatch("[0-9]{1,9}", start) else 1
    for number, item in enumerate(ordered_list.find_all("li", recursive=False), first):
        item["bullet"] = f"{number}."


class _Converter(MarkdownConverter):
    """markdownify's own lists and quotes are slow when long, and its tables join lines of code."""

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        bullet = el["bullet"] if el.parent and el.parent.name == "ol" else "-"
        text = text.strip().replace("\n", "\n  ").replace("\n  \n", "\n\n")
        return f"\n{bullet} {text}\n" if text else "\n"

    def convert_ul(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        gap = "\n" if "li" in parent_tags else "\n\n"
        return gap + text.strip() + gap

    convert_ol = convert_ul

    def convert_blockquote(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return "\n\n> " + text.strip().replace("\n", "\n> ") + "\n\n"

    def convert_row(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n|{text.rstrip()}\n"

    def convert_cell(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        text = text.strip()
        return f"\n{text}\n|" if "\n" in text else f" {text} |"

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return str(el.get("alt", ""))
