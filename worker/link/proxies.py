"""Which HTTP proxy leads to an address.

gRPC reads only the variables in lower case, and dials the master itself without a word if it
cannot use their value. So the choice is made here, and handed to it.
"""

import contextlib
import ipaddress
import os
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from byzmd.common import wire
from byzmd.common.errors import InputError

PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
EXEMPTION_VARIABLES = ("no_grpc_proxy", "no_proxy", "NO_PROXY")
"""Of each kind the first that is set counts, even if it is empty."""
HTTP_PORT = 80


def proxy_for(address: str) -> str | None:
    """The environment's. Loopback has none: to a proxy, that would be the proxy's own machine."""
    variable, url = _first_set(PROXY_VARIABLES)
    exempt = _first_set(EXEMPTION_VARIABLES)[1].replace(",", " ").split()
    if not url or wire.is_loopback(address) or any(_covers(one, address) for one in exempt):
        return None
    return check_proxy(url, f"${variable}")


def check_proxy(url: str, where: str = "--proxy") -> str:
    """The URL in the one form that gRPC takes."""
    url = url.strip()
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname and (parts.port or "://" in url):
            return f"http://{parts.netloc}" + ("" if parts.port else f":{HTTP_PORT}")
    raise InputError(f"{where} is written http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")


def _first_set(variables: Iterable[str]) -> tuple[str, str]:
    found = ((name, os.environ[name].strip()) for name in variables if name in os.environ)
    return next(found, ("", ""))


def _covers(entry: str, address: str) -> bool:
    """An entry is *, an address or a network, or a domain with all below it; a port may follow."""
    host, port = wire.split_address(address.lower())
    entry = re.sub(rf"^([^:]*|.*\]):{port}$", r"\1", entry.lower())
    with contextlib.suppress(ValueError):
        network = ipaddress.ip_network(entry.strip("[]"), strict=False)
        return ipaddress.ip_address(host.strip("[]")) in network
    return entry == "*" or f".{host.rstrip('.')}".endswith(f".{entry.strip('*.')}")
