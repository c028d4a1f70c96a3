"""What other plugins get as the service `web`. Every refusal and failure is a ToolError."""

import os
from urllib.parse import urlencode

import msgspec

from elelem.base.threads import call_off_loop
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.rules import Rule, hosts_in
from elelem.host.settings_tables import WebSettings
from elelem.web import pages
from elelem.web.search import SEARCH_URL, results_in
from elelem.workspace.network.rules import HostRules

_EXCERPT = 20_000  # characters
_SECONDS = 30.0


class Web:
    """`rules` are a Session's for hosts, which may have changed since the settings were read."""

    def __init__(self, host: Host, rules: HostRules | None = None) -> None:
        try:
            settings = msgspec.convert(host.settings.tables.get("web", {}), WebSettings)
        except msgspec.ValidationError as error:
            raise HostError(f"the [web] settings are wrong: {error}") from None
        listed = os.environ.get("ELELEM_PRIVATE_HOSTS", "").replace(",", " ").split()
        self._private_hosts = (*settings.private_hosts, *listed)
        self._search_url = os.environ.get("ELELEM_SEARCH_URL") or settings.search_url or SEARCH_URL
        given = host.settings.permissions
        allow, deny = (hosts_in(map(Rule.parse, each)) for each in (given.allow, given.deny))
        self._rules = rules or HostRules(allow=(*allow, *host.settings.allow_hosts), deny=deny)

    def host_of(self, url: str) -> str:
        """The host that a fetch would reach, for consent to judge."""
        return pages.parse_url(url).host.rstrip(".")

    def port_of(self, url: str) -> int:
        return pages.parse_url(url).port

    async def page(
        self, url: str, *, timeout: float = _SECONDS, same_host: bool = False
    ) -> pages.Page:
        allowed, rules = self._private_hosts, self._rules
        return await pages.get(
            url, timeout=timeout, private_hosts=allowed, rules=rules, same_host=same_host
        )

    async def excerpt(self, url: str, offset: int) -> str:
        """As much of a page as suits a model, and how to get the rest."""
        page = await self.page(url, same_host=True)
        text, offset = page.text, max(int(offset), 0)
        if offset >= len(text):
            return f"[The page has {len(text)} characters of text.]"
        end = offset + _EXCERPT
        if end < len(text):
            return f"{text[offset:end]}\n[{len(text) - end} more characters: use offset={end}.]"
        cut = f"\n[Only the first {pages.PAGE_BYTES // 10**6} MB were read.]" if page.cut else ""
        return text[offset:] + cut

    async def search(
        self, query: str, *, count: int, timeout: float = _SECONDS
    ) -> list[dict[str, str]]:
        """Each result has a `title`, `url` and `snippet`."""
        base = self._search_url
        chosen = [] if base == SEARCH_URL else [pages.parse_url(base).netloc]
        url = f"{base}{'&' if '?' in base else '?'}{urlencode({'q': query})}"
        page = await pages.get(
            url, timeout=timeout, private_hosts=(*self._private_hosts, *chosen), rules=self._rules
        )
        results: list[dict[str, str]] = await call_off_loop(results_in, page.body)
        return results[:count]
