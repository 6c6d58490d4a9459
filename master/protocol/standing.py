"""What the defense holds against whom, as a round opens."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Standing:
    excluded: frozenset[int] = frozenset()
    notices: dict[str, str] = field(default_factory=dict)
    """By name, the words in which a worker is told."""
