"""How a study asks, and how it is driven. It neither waits nor knows where the sites are."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, cast

from byzmd.common import PeerError, listed, log, natural_order
from byzmd.common.queries.base import Facts, Query
from byzmd.master.core import Reports, Standing

T = TypeVar("T")


@dataclass(frozen=True)
class Poll:
    """A query, as a study hands it to whatever reaches the sites."""

    query: Query[Any]
    reports: Reports | None = None
    """Takes each seat's reply, and the study is sent who sat where. Without it, the workers that
    have opened a table are asked."""
    standing: Standing = field(default_factory=Standing)
    not_before: float = 0.0
    """A time of `time.monotonic`."""
    on_stall: Callable[[], None] = lambda: None
    """Called if a round lacks its quorum, and may for long."""
    meanwhile: Callable[[], None] = lambda: None
    """Work that the sites need not wait for. It may be called more than once."""


Study: TypeAlias = Generator[Poll, Any, T]
"""It is sent the replies to each poll, or thrown the error that came instead, and returns a T."""


def ask(query: Query[Facts]) -> Study[dict[str, Facts]]:
    """The well-formed replies about the sites' tables, in the order of the sites' names."""
    texts: Mapping[str, str] = yield Poll(query)
    replies, malformed = {}, []
    for name in sorted(texts, key=natural_order):
        try:
            replies[name] = query.read(texts[name])
        except PeerError:
            malformed.append(name)
    if malformed:
        log.warning("ignored a malformed description of its table from %s", listed(malformed))
    return replies


def resume(study: Study[T], outcome: object) -> Poll | T:
    """Do the master's own work, from the `outcome` of one poll up to the next, or the end."""
    try:
        return study.throw(outcome) if isinstance(outcome, BaseException) else study.send(outcome)
    except StopIteration as end:
        return cast(T, end.value)


def conduct(study: Study[T], put: Callable[[Poll], object]) -> T:
    """Run a study whose sites are in this process."""
    step = resume(study, None)
    while isinstance(step, Poll):
        try:
            outcome = put(step)
        except (Exception, KeyboardInterrupt) as error:
            outcome = error
        step = resume(study, outcome)
    return step
