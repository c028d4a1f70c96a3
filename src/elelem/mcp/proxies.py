"""Reach HTTP servers through the proxy that the drivers would use.

httpx2 reads the variables otherwise: it knows no networks in NO_PROXY, and fails on a SOCKS proxy
that it would not even use.
"""

import httpx2

from elelem.base.proxies import Proxy, named_proxy


class ProxiedTransport(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._through: dict[Proxy | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        try:
            port = url.port or (443 if url.scheme == "https" else 80)
            proxy = named_proxy(url.scheme, url.host, port)
            if proxy not in self._through:
                self._through[proxy] = httpx2.AsyncHTTPTransport(proxy=_for_httpx(proxy))
        except (ValueError, ImportError) as error:
            raise httpx2.ProxyError(str(error), request=request) from None
        return await self._through[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._through.values():
            await transport.aclose()


def _for_httpx(proxy: Proxy | None) -> httpx2.Proxy | None:
    if proxy is None:
        return None
    if proxy.scheme.startswith("socks4"):
        raise ValueError("MCP cannot use a SOCKS4 proxy; name the server in NO_PROXY")
    login = (proxy.user, proxy.password) if proxy.user or proxy.password else None
    return httpx2.Proxy(f"{proxy.scheme}://{proxy.netloc}", auth=login)
