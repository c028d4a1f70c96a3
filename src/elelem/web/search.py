"""Results from DuckDuckGo's page for browsers without scripts."""

import re
from html import unescape
from urllib.parse import parse_qs

from elelem.plugins.web.markup import pieces

SEARCH_URL = "https://html.duckduckgo.com/html/"
_FIELDS = {"result__a": "title", "result__snippet": "snippet"}


def results_in(html: str) -> list[dict[str, str]]:
    results: list[dict[str, str]] = []
    field = closing = ""
    for text, tag, attributes in pieces(html):
        if field:
            results[-1][field] += text
            field = "" if tag == closing else field
        elif marked := re.search(r"\bresult__(a|snippet)\b", attributes):
            if marked[0] == "result__a":
                results.append({"title": "", "url": _target(attributes), "snippet": ""})
            if results:
                field, closing = _FIELDS[marked[0]], f"/{tag}"
    found = (result for result in results if "duckduckgo.com/y.js" not in result["url"])  # adverts
    return [{key: " ".join(value.split()) for key, value in result.items()} for result in found]


def _target(attributes: str) -> str:
    """A result's link goes through a redirect, with the real address in its query."""
    href = re.search(r'href="([^"]*)"', attributes)
    link = unescape(href[1]) if href else ""
    return parse_qs(link.partition("?")[2]).get("uddg", [link])[0]
