"""Which nodes a round asks: enough of them that the attackers stay a minority."""

import logging
import math
import random

from flwr.serverapp import Grid
from flwr.serverapp.strategy.strategy_utils import sample_nodes

SUPPOSED_SHARE = 0.3
"""The share of attackers for which a warning gives the odds."""
NEGLIGIBLE, AMPLE = 1e-6, 200
"""A chance that needs no warning, and a sample so large that its chance is below that."""

log = logging.getLogger("flwr")


class Sampler:
    def __init__(self, tolerate: int | None) -> None:
        self._tolerate, self._warned = tolerate, False

    def draw(
        self, grid: Grid, fraction: float, least: int, least_available: int, needed: int
    ) -> list[int]:
        """Nobody if fewer nodes are connected than the `needed` for the tolerance."""
        if not fraction:
            return []
        _, nodes = sample_nodes(grid, max(least, least_available), 0)  # This only waits.
        if len(nodes) < needed:
            log.warning(
                "The round is skipped: %d nodes are connected, and tolerate=%s needs %d. "
                "Set min_available_nodes to wait for them", len(nodes), self._tolerate, needed,
            )  # fmt: skip
            return []
        # With `tolerate` to spare, the attackers cannot hold a round up by keeping silent.
        safe = min(len(nodes), needed + (self._tolerate or 0))
        size = max(int(len(nodes) * min(fraction, 1)), least, safe)
        if self._tolerate is None and not self._warned and (risk := _risk(size, len(nodes))):
            self._warned = True
            log.warning("%s", risk)
        log.info("Sampled %d nodes (out of %d)", size, len(nodes))
        return random.sample(nodes, size)


def _risk(size: int, connected: int) -> str | None:
    if size < 3:
        return (
            f"A round of {size} nodes withstands no attacker: set min_available_nodes to the "
            "number of nodes that you expect, and tolerate to the most attackers among them"
        )
    attackers = int(SUPPOSED_SHARE * connected)
    # The hypergeometric distribution's tail.
    counts = range((size + 1) // 2, min(size, attackers) + 1) if size < AMPLE else ()
    ways = sum(math.comb(attackers, k) * math.comb(connected - attackers, size - k) for k in counts)
    if not ways or (chance := ways / math.comb(connected, size)) <= NEGLIGIBLE:
        return None
    return (
        f"If {attackers} of the {connected} nodes attack, they are half or more of 1 in "
        f"{1 / chance:,.0f} samples of {size}, and can then spoil the model. Set tolerate to "
        "the most attackers that you expect, and the sample is sized for them"
    )
