"""Reading web pages, without letting a URL reach this machine or its networks."""

import asyncio
import socket
from collections.abc import Collection
from contextlib import aclosing

import httpx2
from msgspec import Struct

from elelem import __version__
from elelem.errors import ToolError
from elelem.plugins.web.addresses import is_public
from elelem.plugins.web.markup import visible_text

PAGE_BYTES = 5_000_000
_REDIRECTS = 5


class Page(Struct, frozen=True):
    url: str
    body: str
    is_html: bool
    cut: bool  # the page goes on past the size limit

    @property
    def text(self) -> str:
        return visible_text(self.body) if self.is_html else self.body


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(text) if base else httpx2.URL(text.strip())
        named = url.host and "%" not in url.host  # the parser escapes what no host can contain
        valid = url.scheme in ("http", "https") and named and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise ToolError(f"{text[:200]!r} is not an http:// or https:// URL")
    if url.userinfo:
        raise ToolError("a URL with a user name or password in it is not fetched")
    return url


async def get(
    address: str,
    *,
    timeout: float,
    private_hosts: Collection[str] = (),
    same_host: bool = False,
) -> Page:
    """`private_hosts` (`host`, `host:port` or `*`) may have private addresses.

    `same_host` refuses a redirect to another host, for when consent covers only the first.
    """
    url = first = parse_url(address)
    try:
        async with asyncio.timeout(timeout), httpx2.AsyncHTTPTransport() as transport:
            for _ in range(_REDIRECTS + 1):
                async with aclosing(await _send(transport, url, private_hosts)) as reply:
                    if not reply.has_redirect_location:
                        return await _read(url, reply)
                    url = parse_url(reply.headers["location"], url)
                if same_host and url.host != first.host:
                    raise ToolError(f"{first} redirects to another host; fetch {url} to follow it")
    except TimeoutError:
        raise ToolError(f"{url} took longer than {timeout:g} s") from None
    except (httpx2.HTTPError, OSError, UnicodeError) as error:
        raise ToolError(f"cannot fetch {url}: {str(error) or type(error).__name__}") from None
    raise ToolError(f"{first} redirects more than {_REDIRECTS} times")


async def _send(
    transport: httpx2.AsyncHTTPTransport, url: httpx2.URL, private_hosts: Collection[str]
) -> httpx2.Response:
    """The name is resolved once, and the request goes to the very address that was judged."""
    name, netloc = url.raw_host.decode(), url.netloc.decode()
    port = url.port or (443 if url.scheme == "https" else 80)
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    allowed = {"*", name, f"{name}:{port}", netloc} & {host.lower() for host in private_hosts}
    if not allowed and not all(map(is_public, addresses)):
        raise ToolError(
            f"{netloc} is a private address; to allow it, the user can add it to "
            "ELELEM_PRIVATE_HOSTS or the setting web.private_hosts"
        )
    # A pool is keyed by address, so a kept connection could serve a name it was not verified for.
    headers = {"host": netloc, "user-agent": f"elelem/{__version__}", "connection": "close"}

    async def send_to(address: str) -> httpx2.Response:
        pinned, extensions = url.copy_with(host=address), {"sni_hostname": name}
        request = httpx2.Request("GET", pinned, headers=headers, extensions=extensions)
        return await transport.handle_async_request(request)

    for address in addresses[:-1]:
        try:
            return await send_to(address)
        except httpx2.ConnectError:
            continue
    return await send_to(addresses[-1])


async def _read(url: httpx2.URL, reply: httpx2.Response) -> Page:
    if reply.status_code not in (200, 203, 204):  # a 202 is a page that asks for a human
        raise ToolError(f"{url} answered {reply.status_code} {reply.reason_phrase}".rstrip())
    body = bytearray()
    async for chunk in reply.aiter_bytes():
        body += chunk
        if len(body) > PAGE_BYTES:
            break
    kind = reply.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    text = body[:PAGE_BYTES].decode(reply.encoding or "utf-8", "replace").removeprefix("\ufeff")
    if "\0" in text or kind == "application/pdf":
        raise ToolError(f"{url} is not text, but {kind}")
    return Page(str(url), text, "html" in kind, len(body) > PAGE_BYTES)
