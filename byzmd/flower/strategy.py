"""FedAvg's sampling and messages, with a defense in place of its weighted mean."""

import logging
import math
import random
import traceback
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg
from flwr.serverapp.strategy.strategy_utils import aggregate_metricrecords, sample_nodes

from byzmd.aggregator import Aggregate, Aggregator
from byzmd.common import InputError, RunError
from byzmd.common.defenses import traits
from byzmd.common.errors import ToleranceError
from byzmd.common.weighting import EQUAL, ROWS
from byzmd.flower.replies import GlobalModel, UnusableReply, combined, example_counts, medians

LOCAL_STEPS = 50
"""An update is whole epochs of training already: averaging them over rounds would overshoot."""
MOST_NODES, MOST_NUMBERS = 1_000, 10**8
"""By default, evidence is kept for this many nodes, or for nodes × weights up to this many."""
SUPPOSED_SHARE = 0.3
"""The share of attackers for which a warning gives the odds."""
NEGLIGIBLE, AMPLE = 1e-6, 200
"""A chance that needs no warning, and a sample so large that its chance is below that."""
NO_CENTRAL_PRIVACY = (
    "Flower's central differential privacy assumes that one of n nodes moves the result by at most "
    "the clipping norm over n. Under RobustFedAvg it can move it much farther, so the stated "
    "privacy would be false. Wrap FedAvg, or add the noise at the clients with LocalDpMod"
)

log = logging.getLogger("flwr")


class RobustFedAvg(FedAvg):
    """A stand-in for `FedAvg`, whose arguments it takes, that withstands lying clients.

    `defense` and `tolerate` are as in a job. A round moves the model only if more than the share
    `quorum` of its trusted nodes sent a usable update. Evidence is kept for up to `max_nodes`
    nodes. `weighting` is "rows" (the claimed example counts, capped; the default where the defense
    can weigh nodes), "equal" or {node id: weight}. Metrics are medians unless you give functions.
    `local_steps` is about how many steps a client takes in a round.
    """

    def __init__(
        self,
        *args: Any,
        defense: str = "auto",
        tolerate: int | None = None,
        weighting: str | Mapping[int, float] | None = None,
        quorum: float = 0.5,
        max_nodes: int | None = None,
        local_steps: int = LOCAL_STEPS,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if not 0 <= quorum < 1:
            raise InputError(f"quorum is a share, at least 0 and below 1, not {quorum!r}")
        if max_nodes is not None and max_nodes < 1:
            raise InputError(f"max_nodes should be at least 1, not {max_nodes!r}")
        if self.train_metrics_aggr_fn is aggregate_metricrecords:
            self.train_metrics_aggr_fn = medians
        if self.evaluate_metrics_aggr_fn is aggregate_metricrecords:
            self.evaluate_metrics_aggr_fn = medians
        self.excluded: dict[int, str] = {}
        """The ids of the nodes that are filtered out now, each with the reason."""
        self.unusual: dict[int, str] = {}
        """Likewise, those that differ from the others without being accused."""
        if weighting is None:
            weighting = ROWS if traits(defense).weighs_sites else EQUAL
        self._aggregator = Aggregator(
            defense, tolerate=tolerate, weighting=weighting, local_steps=local_steps
        )
        self._defense, self._quorum, self._max_nodes = defense, quorum, max_nodes
        self._tolerate, self._needed, self._warned = tolerate, 1, False
        self._model: GlobalModel | None = None
        self._asked: set[int] = set()
        self._last_seen: dict[int, int] = {}

    def summary(self) -> None:
        log.info("\t├──> Defense: %s", self._defense)
        super().summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """FedAvg sizes its sample before it waits for the nodes, and knows of no attackers."""
        # A wrapper leaves no mark on the strategy, and shows only as its caller.
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if any(name.startswith("flwr.serverapp.strategy.dp_") for name in callers):
            raise InputError(NO_CENTRAL_PRIVACY)
        self._model = GlobalModel(arrays, self._model)
        self._needed = self._aggregator.least_workers(self._model.weights.size)
        self._asked = set(nodes := self._sample(grid, self.fraction_train, self.min_train_nodes))
        return self._messages(server_round, arrays, config, nodes, MessageType.TRAIN)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        nodes = self._sample(grid, self.fraction_evaluate, self.min_evaluate_nodes)
        return self._messages(server_round, arrays, config, nodes, MessageType.EVALUATE)

    def _sample(self, grid: Grid, fraction: float, least: int) -> list[int]:
        """Enough nodes that the attackers stay a minority; none if too few are connected."""
        if not fraction:
            return []
        _, nodes = sample_nodes(grid, max(least, self.min_available_nodes), 0)  # This only waits.
        if len(nodes) < self._needed:
            log.warning(
                f"The round is skipped: {len(nodes)} nodes are connected, and tolerate="
                f"{self._tolerate} needs {self._needed}. Set min_available_nodes to wait for them"
            )
            return []
        # With `tolerate` to spare, the attackers cannot hold a round up by keeping silent.
        safe = min(len(nodes), self._needed + (self._tolerate or 0))
        size = max(int(len(nodes) * min(fraction, 1)), least, safe)
        if self._tolerate is None and not self._warned and (risk := _risk(size, len(nodes))):
            self._warned = True
            log.warning("%s", risk)
        log.info("Sampled %d nodes (out of %d)", size, len(nodes))
        return random.sample(nodes, size)

    def _messages(
        self, number: int, arrays: ArrayRecord, config: ConfigRecord, nodes: list[int], kind: str
    ) -> list[Message]:
        config["server-round"] = number
        record = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        return list(self._construct_messages(record, nodes, kind))

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        if (model := self._model) is None:
            raise RunError("configure_train has to come first: updates are taken from its arrays")
        contents, needed = self._contents(replies, is_train=True), self._needed
        # The silent nodes may all be honest, but for those that are excluded already.
        if (count := len({*contents, *(self._asked & self.excluded.keys())})) < needed:
            if self._asked:
                log.warning("The model stays: %d nodes answered, and %d are needed", count, needed)
            return None, None
        self._make_room(contents, server_round, model.weights.size)
        # An empty vector is an invalid report, which counts against its sender.
        vectors, statistics, faults = dict.fromkeys(contents, np.empty(0)), {}, {}
        for node, content in contents.items():
            try:
                vectors[node], statistics[node] = model.read(content)
            except UnusableReply as fault:
                faults[node] = str(fault)
        rows, outcome = example_counts(contents, self.weighted_by_key), None
        # It is refused if no vector is usable, or too few nodes are known yet.
        with suppress(RunError, ToleranceError):
            outcome = self._aggregator.aggregate(vectors, model.weights, 1, rows, model.shapes)
            faults = outcome.invalid | faults
            self._announce(outcome)
        for node, reason in faults.items():
            log.warning("The update of node %d is unusable: %s", node, reason)
        trusted = [node for node in contents if node not in faults and node not in self.excluded]
        expected = len(self._asked - self.excluded.keys())
        if outcome is None or len(trusted) <= self._quorum * expected:
            log.warning("The model stays: %d of %d updates are usable", len(trusted), expected)
            return None, None
        kept = [contents[node] for node in trusted]
        metrics = combined(kept, self.weighted_by_key, self.train_metrics_aggr_fn)
        metrics.update({"excluded-nodes": len(self.excluded), "invalid-updates": len(faults)})
        return model.moved(outcome.gradient, [statistics[node] for node in trusted]), metrics

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        contents = self._contents(replies, is_train=False)
        trusted = [content for node, content in contents.items() if node not in self.excluded]
        return combined(trusted, self.weighted_by_key, self.evaluate_metrics_aggr_fn) or None

    def _contents(self, replies: Iterable[Message], is_train: bool) -> dict[int, RecordDict]:
        """By node id, in its order. FedAvg's own check lets one odd reply end the run."""
        answered, _ = self._check_and_log_replies(replies, is_train, validate=False)
        answered.sort(key=lambda reply: reply.metadata.src_node_id)
        return {reply.metadata.src_node_id: reply.content for reply in answered}

    def _make_room(self, present: Collection[int], number: int, size: int) -> None:
        """Forget the nodes that were seen longest ago, and the excluded ones last."""
        self._last_seen |= dict.fromkeys(present, number)
        limit = self._max_nodes or min(MOST_NODES, MOST_NUMBERS // size)
        absent = [node for node in self._last_seen if node not in present]
        absent.sort(key=lambda node: (node in self.excluded, self._last_seen[node]))
        for node in absent[: max(0, len(self._last_seen) - limit)]:
            self._aggregator.forget(node)
            del self._last_seen[node]

    def _announce(self, outcome: Aggregate) -> None:
        for node in outcome.excluded.keys() - self.excluded.keys():
            log.warning("Node %d is excluded: %s", node, outcome.excluded[node])
        for node in self.excluded.keys() - outcome.excluded.keys():
            log.info("Node %d is no longer excluded", node)
        for node, reason in outcome.unusual.items() - self.unusual.items():
            log.warning("Node %d is unusual, and not accused: %s", node, reason)
        if outcome.warning:
            log.warning("%s", outcome.warning)
        self.excluded, self.unusual = outcome.excluded, outcome.unusual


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
