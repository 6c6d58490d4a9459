"""Who may speak to the master, and under which name."""

from typing import Any, Protocol, TypeAlias

import grpc

from byzmd.common.errors import InputError
from byzmd.common.names import check_name
from byzmd.master.protocol.outputs import Ending, Status

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class Access(Protocol):
    credentials: grpc.ServerCredentials | None
    """None for plain text."""

    def worker_name(self, context: Context, claimed: str) -> str:
        """The worker's identity, or an Ending. Asked again each second while its stream lasts."""
        ...

    def fingerprint(self, context: Context) -> str | None:
        """The SHA-256 of the caller's certificate, if it has one."""
        ...

    def is_revoked(self, name: str) -> bool:
        """Whether that worker had invites, and has none left."""
        ...

    def check_operator(self, context: Context) -> None:
        """An Ending, unless the caller may see the status and dismiss workers."""
        ...

    def review(self) -> None:
        """Warn of callers that would be cut off before they can say anything."""
        ...


class OpenAccess:
    """Plain text, and everyone is who they say they are: for loopback or a trusted network."""

    credentials: grpc.ServerCredentials | None = None

    def worker_name(self, context: Context, claimed: str) -> str:
        try:
            return check_name(claimed)
        except InputError as error:
            raise Ending(Status.FAILED_PRECONDITION, str(error)) from None

    def fingerprint(self, context: Context) -> str | None:
        return None

    def is_revoked(self, name: str) -> bool:
        return False

    def check_operator(self, context: Context) -> None:
        """Anyone who can reach the port may."""

    def review(self) -> None:
        """Nobody is."""
