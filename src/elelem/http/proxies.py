"""The proxy for a URL.

libcurl is never left to read the variables: it ignores HTTP_PROXY in capitals and ports in
NO_PROXY, and quotes a proxy's password in its errors.
"""

from elelem.base.proxies import Proxy, named_proxy
from elelem.http.errors import Unworkable
from elelem.http.urls import Url


def proxy_for(url: Url) -> Proxy | None:
    try:
        return named_proxy(url.scheme, url.host, url.port)
    except ValueError as error:
        raise Unworkable(str(error)) from None
