"""Reading web pages, without letting a URL reach this machine or its networks."""

import asyncio
import re
import socket
from collections.abc import Collection
from contextlib import aclosing
from urllib.parse import urljoin, urlsplit

from msgspec import Struct
from w3lib.encoding import html_to_unicode
from w3lib.url import safe_url_string

from elelem.base.threads import call_off_loop
from elelem.base.version import __version__
from elelem.errors import ToolError
from elelem.http.client import HttpClient
from elelem.http.errors import ConnectTimeout, HttpFailure, Silence, UntrustedCertificate
from elelem.http.reply import HttpReply
from elelem.http.urls import Url
from elelem.web.markup import markdown
from elelem.workspace.network.addresses import is_own, is_public
from elelem.workspace.network.hosts import Endpoint, allow_host, canonical
from elelem.workspace.network.rules import HostRules

PAGE_BYTES = 5_000_000
_REDIRECTS = 5
_HEADERS = {"user-agent": f"elelem/{__version__}"}


class Page(Struct, frozen=True):
    url: str
    body: str
    text: str  # the body, as Markdown if it is HTML
    cut: bool  # the page goes on past the size limit


def parse_url(text: str, base: Url | None = None) -> Url:
    try:
        whole = safe_url_string(urljoin(str(base), text) if base else text.strip())
        url = Url.parse(whole)
    except ValueError:
        raise ToolError(f"{text[:200]!r} is not an http:// or https:// URL") from None
    if "@" in urlsplit(whole).netloc:
        raise ToolError("a URL with a user name or password in it is not fetched")
    return url


async def get(
    address: str,
    *,
    timeout: float,
    private_hosts: Collection[str] = (),
    rules: HostRules | None = None,
    same_host: bool = False,
) -> Page:
    """`private_hosts` (`host`, `host:port` or `*`) may have private addresses.

    So may the literals that `rules` allow, and what they deny is refused at every hop.

    `same_host` refuses a redirect to another host, for when consent covers only the first.
    """
    url = first = parse_url(address)
    try:
        async with asyncio.timeout(timeout):
            for _ in range(_REDIRECTS + 1):
                # The name is resolved once, and the request goes to the addresses that were judged.
                addresses = await _allowed_addresses(url, private_hosts, rules or HostRules())
                client = HttpClient(timeout=timeout, connect_timeout=timeout, addresses=addresses)
                async with aclosing(client), aclosing(await client.send(url, _HEADERS)) as reply:
                    if not reply.location:
                        return await _read(reply)
                    url = parse_url(reply.location, url)
                if same_host and url.host != first.host:
                    raise ToolError(f"{first} redirects to another host; fetch {url} to follow it")
    except (TimeoutError, ConnectTimeout, Silence):
        raise ToolError(f"{url} took longer than {timeout:g} s") from None
    except UntrustedCertificate as error:
        raise ToolError(f"cannot fetch {url}: its certificate is not trusted ({error})") from None
    except (HttpFailure, OSError, UnicodeError) as error:
        raise ToolError(f"cannot fetch {url}: {error}") from None
    raise ToolError(f"{first} redirects more than {_REDIRECTS} times")


async def _allowed_addresses(
    url: Url, private_hosts: Collection[str], rules: HostRules
) -> list[str]:
    _refuse_if_denied(url, url.host, rules)
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    reached = {each: _refuse_if_denied(url, each.partition("%")[0], rules) for each in addresses}
    if named := [address for address, endpoint in reached.items() if rules.names(endpoint)]:
        return named
    names = {"*", url.host, f"{url.host}:{url.port}", url.netloc}
    allowed = names & {host.lower() for host in private_hosts}
    private = [reached[each] for each in addresses if not is_public(each) or is_own(each)]
    if private and not allowed:
        raise ToolError(
            f"{url.netloc} is a private address; to allow it, the user can pass "
            f"{allow_host(private[0].grant)}, or add it to ELELEM_PRIVATE_HOSTS or the setting "
            "web.private_hosts"
        )
    return addresses


def _refuse_if_denied(url: Url, host: str, rules: HostRules) -> Endpoint:
    try:
        endpoint = Endpoint(canonical(host), url.port)
    except ValueError as error:
        raise ToolError(f"cannot fetch {url}: {error}") from None
    if (ruling := rules.judge(endpoint)).outcome == "deny":
        raise ToolError(f"{url} is refused by the deny rule network({ruling.subject})")
    return endpoint


async def _read(reply: HttpReply) -> Page:
    url = str(reply.url)
    if reply.status not in (200, 203, 204):  # a 202 is a page that asks for a human
        raise ToolError(f"{url} answered {reply.status} {reply.reason}".rstrip())
    body = await reply.read_up_to(PAGE_BYTES + 1)
    content_type = reply.headers.get("content-type", "text/html")
    page: Page = await call_off_loop(_decode, url, content_type, body)
    return page


def _decode(url: str, content_type: str, body: bytes) -> Page:
    if cut := len(body) > PAGE_BYTES:
        # Half a character at the end would have a page in UTF-8 taken for another encoding.
        body = re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", body[:PAGE_BYTES])
    kind = content_type.partition(";")[0].strip().lower()
    _, text = html_to_unicode(content_type, body, url=url)
    if "\0" in text or kind == "application/pdf":
        raise ToolError(f"{url} is not text, but {kind}")
    return Page(url, text, markdown(text, url) if "html" in kind else text, cut)
