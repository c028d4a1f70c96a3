"""The `fetch` tool, and the service `web`, through which other plugins read and search the web."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session
    from elelem.host.access import Access
    from elelem.web.service import Web


def register(registry: PluginRegistry) -> None:
    def web() -> Web:
        from elelem.web.service import Web

        return Web(registry.host)

    def access(arguments: dict[str, Any]) -> Access:
        from elelem.host.access import Access

        url = arguments["url"]
        host, port = web().host_of(url), web().port_of(url)
        return Access("network", subject=host, port=port, preview=lambda: f"GET {url}")

    def setup(session: Session) -> None:
        async def fetch(url: str, offset: int = 0) -> str:
            from elelem.web.service import Web

            rules = session.shell.gatekeeper().rules() if session.shell.gatekeeper else None
            return await Web(registry.host, rules).excerpt(url, offset)

        session.toolbox.add(
            fetch,
            description="Read a web page as text.",
            params={"url": {"type": "string"}, "offset": {"type": "integer"}},
            required=["url"],
            aliases=["web_fetch", "webfetch"],
            access=access,
            parallel=True,
        )

    registry.service("web", web).setup("web", setup)
