import asyncio

import httpx2
import pytest

from elelem.mcp.proxies import ProxiedTransport
from support.network import HttpProxy, Origin, forget_network_settings


@pytest.fixture(autouse=True)
def no_proxy_of_the_machines(monkeypatch):
    forget_network_settings(monkeypatch)


def get(url):
    async def main():
        async with httpx2.AsyncClient(transport=ProxiedTransport()) as client:
            return (await client.get(url)).text

    return asyncio.run(main())


def test_a_proxy_with_no_scheme_is_used_and_an_exempt_network_is_reached_directly(monkeypatch):
    with HttpProxy() as proxy, Origin() as server:
        monkeypatch.setenv("ALL_PROXY", f"127.0.0.1:{proxy.port}")
        assert get(server.url) == "proxied" and len(proxy.requests) == 1
        monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        assert get(server.url) == "ok" and len(proxy.requests) == 1
