"""What every query has: its settings, the site's answer, and the master's check of that."""

import functools
import json
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, PeerError, Record, Refusal, Rng, RunError, typed
from byzmd.common.brief import Brief
from byzmd.common.privacy.settings import Floors, Release
from byzmd.common.problems.layout import Loop
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.wire.packing import Packed

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable

Facts = TypeVar("Facts")
"""What the master makes of the part of a reply that is no tensor."""

NO_NUMBERS = np.zeros(0)
MAX_FACTS = 4 * 2**20
"""Bytes in the facts of a reply about a whole table."""


class Answer(NamedTuple):
    tensor: Array = NO_NUMBERS
    facts: Record | None = None
    """Plain values, for JSON."""


class Data(Protocol):
    """What a site has to answer from. Before its setup that is only the `table` or the `loop`."""

    brief: Brief
    floors: Floors
    index: int
    problem: CompleteProblem
    rng: Callable[["Query[Any]", int], Rng]
    train: Callable[[Any], Any]
    """What the site makes of a round. An attacker's lie begins here."""

    @property
    def table(self) -> "LocalTable": ...
    @property
    def loop(self) -> Loop: ...


class Purse(Protocol):
    """A site's privacy budget. What it returns has been entered in the ledger."""

    def charge_round(self, number: int) -> Release | None:
        """None if the site must sit this round out."""

    def charge_summary(self, share: float, most_noise: float) -> float | None:
        """The noise at which a description of the table, of sensitivity 1, takes that share of the
        budget. None, at no cost, if that is over `most_noise`."""


@typing.dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Query(ABC, Generic[Facts]):
    """Each is a frozen dataclass. The fields that it adds are its settings, and travel as JSON."""

    kinds: ClassVar[dict[str, type["Query[Any]"]]] = {}
    name: ClassVar[str]
    discloses: ClassVar[str]
    """What an answer gives away, for the site's audit."""
    is_round: ClassVar[bool] = False
    """It is numbered as a round, needs a quorum, and its tensor may be compressed."""
    needs_quorum: ClassVar[bool] = False
    needs_setup: ClassVar[bool] = True
    """False for one about the table, which comes before there is a model."""
    is_once: ClassVar[bool] = False
    """A site answers it once in a run, so that no two answers can be set against each other."""
    patience: ClassVar[float] = 0.0
    """Seconds that every site gets for such a round, however quick the others are."""
    most_facts: ClassVar[int] = 2**18
    """Bytes; a longer reply is refused unread."""

    number: int = 0
    weights: Array = field(default_factory=lambda: NO_NUMBERS)
    difference: Packed | None = field(default=None, kw_only=True)
    """Under --compress: what leads to `weights` from those that the workers have."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True)(cls)
        if Generic not in cls.__bases__:  # One that leaves its facts open is only a base.
            cls.name = cls.__module__.rpartition(".")[2]
            Query.kinds[cls.name] = cls

    @staticmethod
    def tensor_size(dim: int) -> int:
        """How many numbers come with the query, for a model of so many weights."""
        return dim

    @abstractmethod
    def answer(self, data: Data) -> Answer:
        """At the site. Only the gate calls this."""

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        """In its place under differential privacy."""
        raise Refusal(f"privacy does not cover the query {self.name}")

    def check(self, text: str) -> Facts:
        """At the master: the facts in `text`, or else a ValueError. A query may have none."""
        return cast(Facts, None)

    @staticmethod
    def concerns(ready: pb.Ready) -> bool:
        """Whether a site that has said this of itself is to be asked."""
        return True

    def read(self, text: str) -> Facts:
        """A site's facts, which are hostile until checked. A PeerError says what is wrong."""
        try:
            if len(text) <= self.most_facts:
                return self.check(text)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            pass
        raise PeerError(f"a malformed reply to the query {self.name}")

    def head(self) -> pb.Ask:
        """The query as it travels, but for its weights."""
        settings = {name: getattr(self, name) for name in _settings(type(self).name)}
        return pb.Ask(query=self.name, number=self.number, settings=json.dumps(settings))

    @classmethod
    def asked(cls, head: pb.Ask, weights: Array) -> Self:
        """At the site, from what `head` gave."""
        try:
            return cls(head.number, weights, **_parsed(cls.name, head.settings))
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            raise RunError(f"the master asked a malformed query {cls.name}") from None


@functools.cache
def _settings(name: str) -> Record:
    """The type of each. A field that is given by keyword alone does not travel."""
    own = fields(Query.kinds[name])[len(fields(Query)) :]
    return {one.name: one.type for one in own if not one.kw_only}


@functools.lru_cache(2)
def _parsed(name: str, text: str) -> Record:
    """Most rounds have the settings of the last, and so have the measurements between them."""
    return {key: typed(x, _settings(name)[key]) for key, x in json.loads(text or "{}").items()}
