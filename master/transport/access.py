"""Who may speak to the master, and under which name."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import grpc

from byzmd.common.errors import InputError
from byzmd.common.names import check_name
from byzmd.master.protocol.outputs import Ending, Status

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

STREAMS_PER_NAME = 4


class Access:
    """Plain text, and everyone is who they say they are: for loopback or a trusted network."""

    credentials: grpc.ServerCredentials | None = None

    def worker_name(self, context: Context, claimed: str) -> str:
        """The worker's identity, or an Ending. Asked again each second while its stream lasts."""
        try:
            return check_name(claimed)
        except InputError as error:
            raise Ending(Status.FAILED_PRECONDITION, str(error)) from None

    def fingerprint(self, context: Context) -> str | None:
        """The SHA-256 of the caller's certificate, if it has one."""
        return None

    def invited(self) -> set[str]:
        return set()

    def is_revoked(self, name: str) -> bool:
        """Whether that worker had invites, and has none left."""
        return False

    def check_operator(self, context: Context) -> None:
        """An Ending, unless the caller may see the status and dismiss workers."""

    def review(self) -> None:
        """Warn of callers that would be cut off before they can say anything."""


class OpenStreams:
    """An ended stream lingers until its peer reads, so each name may have only a few."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        if self._counts[name] >= STREAMS_PER_NAME:
            raise Ending(Status.RESOURCE_EXHAUSTED, f"{name} has too many open streams")
        self._counts[name] += 1
        try:
            yield
        finally:
            self._counts -= Counter([name])


async def abort(context: Context, ending: Ending) -> None:
    await context.abort(grpc.StatusCode[ending.status.name], str(ending))
