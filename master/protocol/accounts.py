"""What a run has cost so far: the bytes each way, and the privacy that each site says it spent."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Accounts:
    up: int = 0
    down: int = 0
    privacy: dict[str, dict[str, float]] = field(default_factory=dict)

    def count(self, up: int, down: int) -> None:
        self.up += up
        self.down += down

    def note_spent(self, name: str, epsilon: float, delta: float) -> None:
        if 0 <= epsilon < math.inf and 0 <= delta <= 1:
            self.privacy[name] = {"epsilon": epsilon, "delta": delta}

    def stated(self) -> dict[str, Any]:
        """As the result and the checkpoint have them."""
        return {"bytes": {"up": self.up, "down": self.down}, "privacy": dict(self.privacy)}

    def notes(self) -> dict[str, Any]:
        return {"accounts": self.stated()}

    def restore(self, notes: dict[str, Any]) -> None:
        self.count(**notes["accounts"]["bytes"])
        self.privacy = notes["accounts"]["privacy"] | self.privacy
