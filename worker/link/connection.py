"""How a worker reaches its master, and why it cannot."""

import contextlib
import ipaddress
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import grpc

from byzmd.common import InputError, RunError, printable, wire

if TYPE_CHECKING:
    from byzmd.common.credentials.invite import Invite

# gRPC's own resolver reads only resolv.conf, and so misses the names of a VPN or a split DNS.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

HEALTH, PROBE_SECONDS = "/grpc.health.v1.Health/Check", 5
HUNG_UP = "Socket closed|reset by peer|Connection reset|Broken pipe|forcibly closed|End of TCP"

# gRPC reports every failure to connect as UNAVAILABLE, so only its text tells them apart.
LASTING = {
    "certificate has expired": "its certificate has expired, or this machine's clock is wrong",
    "not yet valid": "its certificate is not valid yet; is this machine's clock right?",
    "certificate purpose": "it shows a certificate that is not a master's",
    "CERTIFICATE_VERIFY_FAILED": (
        "its certificate is from a foreign CA. These credentials are for another master, or "
        "something on the way intercepts TLS"
    ),
    "Hostname Verification|not in peer certificate": "its certificate is for another address",
    "WRONG_VERSION_NUMBER": (
        "it does not speak TLS. The address is wrong, or the master runs without its --cluster"
    ),
    "http1.x server|Failed parsing HTTP/2": "it is no byzmd master. The address or port is wrong",
}
PASSING = {
    "resolving|DNS|lookup failed": "the host's name is unknown (is the address right?)",
    "Connection refused": "connection refused (the master is not up, or the address is wrong)",
    "unreachable|No route": "no route to the host (is the address right?)",
    "[Tt]ime(d )?out|Deadline": "no answer (a firewall, or a wrong address?)",
    HUNG_UP: "the other end hung up (a forwarded port with no master behind it?)",
}
PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
EXEMPTION_VARIABLES = ("no_grpc_proxy", "no_proxy", "NO_PROXY")
"""Of each kind the first that is set counts, even if it is empty."""
HTTP_PORT = 80


@dataclass(frozen=True)
class Link:
    address: str
    invite: "Invite | None" = None
    """None for plain text."""
    proxy: str | None = None
    """In place of the one that the environment names."""
    keepalive: float = wire.KEEPALIVE
    wait: float = 3600.0
    """How many seconds to go on dialling a master that does not answer."""

    def __post_init__(self) -> None:
        wire.split_address(self.address)

    def channel(self) -> grpc.aio.Channel:
        if self.invite is None:
            return grpc.aio.insecure_channel(self.address, self._options())
        # Whichever way leads there, the master must prove to be the one that the invite names.
        host, port = wire.split_address(self.invite.address)
        options = [*self._options(), ("grpc.default_authority", f"{host}:{port}")]
        return grpc.aio.secure_channel(self.address, self.invite.channel_credentials(), options)

    async def explain(self, error: grpc.aio.AioRpcError) -> str:
        """Why the master cannot be reached. Raises a ByzmdError if dialling again cannot help."""
        details = error.details() or error.code().name
        if self.invite:
            self.invite.check_dates()
        if cause := self._proxy_fault(details):
            return cause
        if cause := _first_match(LASTING, details):
            raise RunError(f"refused to talk to {self.address}: {cause}")
        if re.search(HUNG_UP, details) and await self._speaks_tls():
            if self.invite is None:
                raise RunError(
                    f"the master at {self.address} uses TLS, and a certificate is missing: "
                    "a worker needs --invite FILE, and the operator --cluster DIR"
                )
            if await _fault_of(self.channel()):  # Or the master has come up just now.
                return (
                    "the master is there, but it refuses this certificate, which is valid "
                    f"{self.invite.period} (is the master's clock right?)"
                )
        return _first_match(PASSING, details) or printable(details)

    def _options(self) -> wire.Options:
        proxy = self.proxy or proxy_for(self.address)
        return [
            *wire.keepalive_options(self.keepalive, wire.WORKER_SILENCE),
            ("grpc.max_receive_message_length", wire.MAX_MASTER_MESSAGE),
            ("grpc.enable_retries", 0),  # Or gRPC keeps what was sent, in case it must resend it.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
        ]

    def _proxy_fault(self, details: str) -> str | None:
        if not (url := self.proxy or proxy_for(self.address)):
            return None
        proxy = url.rpartition("@")[2].removeprefix("http://").rstrip("/")
        if answer := re.search(r"HTTP proxy returned response code (\d+)", details):
            if answer[1].startswith("5"):
                return f"the proxy {proxy} cannot reach the master (HTTP {answer[1]})"
            advice = "have it allow CONNECT to that port, or list the master in NO_PROXY"
            if answer[1] == "407":
                advice = "it wants a user and a password, as in http://USER:PASSWORD@HOST:PORT"
            raise RunError(f"the proxy {proxy} refused {self.address} (HTTP {answer[1]}): {advice}")
        # gRPC has its own look at no_proxy; the text says which of the two it has dialled.
        host, _, port = proxy.rpartition(":")
        dialled = f":{port}: " in details or f"resolving {host}" in details
        if dialled and _first_match(PASSING, details):
            return f"the proxy {proxy} does not answer"
        return None

    async def _speaks_tls(self) -> bool:
        """A TLS server hangs up in silence on a caller, but shows its certificate to anyone."""
        trusting = grpc.ssl_channel_credentials()
        anyone = grpc.aio.secure_channel(self.address, trusting, self._options())
        return "CERTIFICATE_VERIFY_FAILED" in await _fault_of(anyone)


async def _fault_of(channel: grpc.aio.Channel) -> str:
    """gRPC's words for why a health check fails; none if it is answered."""
    async with channel:
        check: Any = channel.unary_unary(HEALTH)
        try:
            await check(b"", timeout=PROBE_SECONDS)
        except grpc.aio.AioRpcError as error:
            return error.details() or error.code().name
    return ""


def _first_match(causes: dict[str, str], details: str) -> str | None:
    return next((cause for pattern, cause in causes.items() if re.search(pattern, details)), None)


def proxy_for(address: str) -> str | None:
    """The environment's. Loopback has none: to a proxy, that would be the proxy's own machine.

    gRPC reads only the variables in lower case, and dials the master itself without a word if it
    cannot use their value. So the choice is made here, and handed to it.
    """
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
