"""A run of byzmd, and what the benchmarks ask of it."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import byzmd


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]
    events: list[dict[str, Any]]

    @property
    def accuracy(self) -> float:
        return self.result["metrics"]["accuracy"]

    @property
    def caught(self) -> set[str]:
        """The attackers that are excluded at the end."""
        return set(self.result["excluded"]) & set(self.result["byzantine"])

    @property
    def wronged(self) -> set[str]:
        """The honest workers that were ever excluded."""
        ever = {event["worker"] for event in self.events if event["event"] == "excluded"}
        return ever - set(self.result["byzantine"])


def outcome(train: Callable[..., dict[str, Any]] = byzmd.simulate, **job: Any) -> Outcome:
    with tempfile.TemporaryDirectory() as out:
        result = train(**job, out=out)
        lines = Path(out, "events.jsonl").read_text().splitlines()
    return Outcome(result, [json.loads(line) for line in lines])


def show(*cells: object) -> None:
    """A line of a Markdown table."""
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
