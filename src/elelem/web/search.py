"""Results from DuckDuckGo's page for browsers without scripts."""

from urllib.parse import parse_qs

from elelem.web.tree import parse

SEARCH_URL = "https://html.duckduckgo.com/html/"


def results_in(html: str) -> list[dict[str, str]]:
    results: list[dict[str, str]] = []
    for element in parse(html).find_all(class_=["result__a", "result__snippet"]):
        text = " ".join(element.get_text().split())
        if "result__a" in element.get_attribute_list("class"):
            url = _target(str(element.get("href", "")))
            results.append({"title": text, "url": url, "snippet": ""})
        elif results:
            results[-1]["snippet"] = text
    return [result for result in results if "duckduckgo.com/y.js" not in result["url"]]  # adverts


def _target(link: str) -> str:
    """A result's link goes through a redirect, with the real address in its query."""
    return parse_qs(link.partition("?")[2]).get("uddg", [link])[0]
