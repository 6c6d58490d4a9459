"""What comes out of the state machine, for its shell to carry out."""

import logging
import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import ByzmdError, Record
from byzmd.master.core import Seating

Status = Enum(
    "Status",
    "OK UNAVAILABLE RESOURCE_EXHAUSTED FAILED_PRECONDITION PERMISSION_DENIED ALREADY_EXISTS "
    "OUT_OF_RANGE ABORTED",
)
"""How a stream ends. protos/byzmd.proto says what each means to the worker."""


class Ending(Exception):
    """The status and the words with which a stream ends, or is refused."""

    def __init__(self, status: Status, reason: str = "") -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Event:
    """A line for the log and the run folder."""

    kind: str
    message: str
    level: int
    fields: Record
    lasting: bool
    """The run's result repeats it as a warning."""


STALLED = "stalled"
"""The round lacks its quorum, and may for long: a good time to save. It stays open."""

Decision = Seating | dict[str, str] | ByzmdError | str | None
"""Who sat where as the reports were sealed; each table's answer; why the stage has failed;
STALLED; or None, once the workers that were waited for have come or gone."""


@dataclass
class Outputs:
    """The shell takes them out, in their order."""

    events: list[Event] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    def tell(self, kind: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
        self.events.append(Event(kind, message, level, fields, lasting=False))

    def warn(self, kind: str, message: str, **fields: Any) -> None:
        self.events.append(Event(kind, message, logging.WARNING, fields, lasting=True))


@dataclass
class Accounts:
    up: int = 0
    down: int = 0
    privacy: dict[str, dict[str, float]] = field(default_factory=dict)

    def count(self, up: int, down: int) -> None:
        self.up += up
        self.down += down

    def note_spent(self, name: str, report: pb.Report) -> None:
        spent = report.spent
        if report.HasField("spent") and 0 <= spent.epsilon < math.inf and 0 <= spent.delta <= 1:
            self.privacy[name] = {"epsilon": spent.epsilon, "delta": spent.delta}

    def stated(self) -> Record:
        """As the result and the checkpoint have them."""
        return {"bytes": {"up": self.up, "down": self.down}, "privacy": dict(self.privacy)}

    def notes(self) -> Record:
        return {"accounts": self.stated()}

    def restore(self, notes: Record) -> None:
        self.count(**notes["accounts"]["bytes"])
        self.privacy = notes["accounts"]["privacy"] | self.privacy
