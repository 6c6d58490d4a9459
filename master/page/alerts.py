"""The warnings among a run's events, and which of them still hold."""

from collections.abc import Sequence

from byzmd.master.page.members import Members
from byzmd.master.page.tail import Record
from byzmd.master.record.events import MOST_WARNINGS

WARNING_KINDS = ("warning", "slow", "unfit", "data", "column")
COUNTED, MISSING = "TCU", "LAI"
"""The states in which a seat's gradient counts, and those in which none came."""


class Alerts:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._events: dict[str, Record] = {}
        self._margin: Record | None = None
        """The latest event that says that absences have eaten the margin."""
        self._too_few: int | None = None
        """With this many gradients that count, or fewer, there is no margin."""

    def take(self, event: Record) -> None:
        if event["event"] in WARNING_KINDS:
            self._events[event["message"]] = event
            if len(self._events) > MOST_WARNINGS:
                del self._events[next(iter(self._events))]
        elif event["event"] == "margin" and event["margin"] <= 0:
            self._margin, self._too_few = event, None

    def take_rounds(self, lines: Sequence[Record]) -> None:
        """An event is stored under the last round that was done, so its own is the next."""
        if self._margin and self._too_few is None:
            after = self._margin["round"]
            if line := next((line for line in lines if line["round"] > after), None):
                self._too_few = _count(line, COUNTED) - self._margin["margin"]

    def holding(self, recent: Sequence[Record]) -> list[str]:
        """The warnings whose cause has not passed, by the `recent` lines of the history."""
        held = [text for text, event in self._events.items() if self._holds(event, recent)]
        if self._margin and self._lacks_margin(recent):
            text = self._margin["message"]
            return [f"{text}, so one more faulty worker may get past the defense", *held]
        return held

    def findings(self, name: str) -> list[str]:
        """What the checks before the first round found in one site's columns."""
        columns = (event for event in self._events.values() if event["event"] == "column")
        return [event["message"] for event in columns if event.get("worker") == name]

    def _lacks_margin(self, recent: Sequence[Record]) -> bool:
        most = self._too_few
        return most is None or any(
            _count(line, MISSING) and _count(line, COUNTED) <= most for line in recent
        )

    def _holds(self, event: Record, recent: Sequence[Record]) -> bool:
        member = self._members.by_name.get(event.get("worker", ""))
        match event["event"]:
            case "slow" if member:
                return "L" in self._members.letters_of(member, recent)
            case "unfit" if member:  # It has left, or it has mended its fault and joined.
                return not set(COUNTED) & set(self._members.letters_of(member, recent[-1:]))
        return True


def _count(line: Record, letters: str) -> int:
    return sum(map(line["states"].count, letters))
