"""The strategy under Flower's own round loop. test_examples.py runs it behind a SuperLink."""

import random

import numpy as np
import pytest

pytest.importorskip("flwr")

import flwr.serverapp.strategy
from flwr.app import Array, ArrayRecord, Error, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, strategy_utils
from scipy.stats import hypergeom
from support.flower import (
    FIRST,
    LIARS,
    NODES,
    Clients,
    enter_a_run,
    error,
    packed,
    pull_back,
    unpacked,
)

from byzmd.common.errors import InputError
from byzmd.flower import RobustFedAvg


@pytest.fixture(autouse=True)
def inside_a_run(monkeypatch):
    enter_a_run(monkeypatch.setattr)
    random.seed(0)  # Flower samples with it.


def putting(record, key, value):
    return lambda reply, sent: reply[record].update({key: value})


def test_the_liars_are_named_by_node_id_where_fedavg_fails(caplog):
    strategy = RobustFedAvg()
    result = strategy.start(Clients(pull_back), packed(FIRST), 30)
    assert error(result) < 0.05 and set(strategy.excluded) == LIARS
    assert result.train_metrics_clientapp[30]["excluded-nodes"] == 3
    assert all(f"Node {node} is excluded: " in caplog.text for node in LIARS)
    assert error(FedAvg().start(Clients(pull_back), packed(FIRST), 30)) > 1


def test_evidence_adds_up_over_rounds_that_sample_a_third_of_the_nodes():
    strategy = RobustFedAvg(fraction_train=1 / 3, fraction_evaluate=0)
    clients = Clients(pull_back, range(2, 32), {3, 9, 27})
    result = strategy.start(clients, packed(FIRST), 80)
    assert set(strategy.excluded) == {3, 9, 27}
    np.testing.assert_allclose(result.arrays["bias"].numpy(), 1, atol=0.05)


class Arriving(Clients):
    """Two nodes are there when the ServerApp starts, and four more at each later look."""

    looks = 0

    def get_node_ids(self):
        self.looks += 1
        return self.nodes[: 4 * self.looks - 2]

    def send_and_receive(self, messages, timeout):
        self.sizes = [*getattr(self, "sizes", ()), len(messages)]
        return super().send_and_receive(messages, timeout)


def test_the_sample_is_sized_after_the_wait_for_nodes(monkeypatch):
    monkeypatch.setattr(strategy_utils, "sleep", lambda seconds: None)
    clients = Arriving(pull_back)
    RobustFedAvg(min_available_nodes=10).start(clients, packed(FIRST), 1)
    assert clients.sizes == [10, 10]


@pytest.mark.parametrize("defense", ["auto", "median", "krum"])
def test_a_round_too_small_for_the_tolerance_is_skipped(defense, caplog):
    clients = Arriving(pull_back)
    strategy = RobustFedAvg(defense=defense, tolerate=3, fraction_evaluate=0)
    result = strategy.start(clients, packed(FIRST), 20)
    assert clients.sizes[:6:2] == [0, 0, 10] and error(result) < 0.1
    assert "The round is skipped: 2 nodes are connected" in caplog.text


@pytest.mark.parametrize(("failing", "moves"), [(3, True), (4, False)])
def test_the_model_stays_if_too_few_answer_for_the_tolerance(failing, moves):
    clients = Clients(lambda reply, sent: Error(1, "out of memory"), liars=NODES[:failing])
    assert bool(RobustFedAvg(tolerate=3).start(clients, packed(FIRST), 1).arrays) == moves


def test_a_small_sample_grows_with_the_tolerance_or_is_warned_of(caplog):
    def sizes(**settings):
        clients = Arriving(pull_back, range(2, 32), {3, 9, 27})
        clients.looks = 10
        RobustFedAvg(fraction_train=0.1, **settings).start(clients, packed(FIRST), 3)
        return clients.sizes[::2]

    assert sizes(tolerate=3) == [10] * 3 and "half or more" not in caplog.text
    assert sizes() == [3] * 3
    odds = 1 / hypergeom(30, 9, 3).sf(1)
    assert caplog.text.count(f"half or more of 1 in {odds:.0f} samples of 3") == 1


@pytest.mark.parametrize("blocked", [-np.inf, np.nan, np.finfo(np.float32).min, 1j])
def test_a_mask_or_a_complex_buffer_stays_as_it_is_while_the_weights_train(blocked):
    mask = np.triu(np.full((3, 3), blocked), 1)

    class Masked(Clients):
        def answer(self, message):
            reply = super().answer(message)
            lie = message.metadata.dst_node_id in LIARS
            reply["arrays"]["mask"] = Array(np.ones_like(mask) if lie else mask)
            return reply

    with np.errstate(invalid="ignore"):
        result = RobustFedAvg().start(Masked(), packed(FIRST | {"mask": mask}), 15)
    assert error(result) < 0.05 and result.arrays["mask"].numpy().dtype == mask.dtype
    np.testing.assert_allclose(result.arrays["mask"].numpy(), mask, atol=0.2 * (blocked == 1j))


def test_a_running_minimum_may_start_at_infinity():
    clients = Clients(putting("arrays", "least", Array(np.array(-2.0))), liars=NODES)
    result = RobustFedAvg().start(clients, packed(FIRST | {"least": np.array(np.inf)}), 15)
    assert result.arrays["least"].numpy() == -2 and error(result) < 0.05


def test_nodes_that_come_and_go_are_forgotten_before_the_excluded():
    class Churning(Clients):
        def send_and_receive(self, messages, timeout):
            if messages:
                self.nodes = [*self.nodes[:-1], self.nodes[-1] + 1]
            return super().send_and_receive(messages, timeout)

    strategy = RobustFedAvg(max_nodes=12, fraction_evaluate=0)
    clients = Churning(pull_back)
    strategy.start(clients, packed(FIRST), 30)
    clients.nodes = clients.nodes[3:]
    result = strategy.start(clients, packed(FIRST), 20)
    assert set(strategy.excluded) == LIARS and error(result) < 0.05
    assert len(strategy._aggregator._seats) == 12


def test_a_claimed_example_count_is_capped_and_an_unusable_one_is_the_least():
    def run(lie):
        random.seed(0)
        result = RobustFedAvg().start(Clients(lie), packed(FIRST), 3)
        return result.arrays["weight"].data, dict(result.evaluate_metrics_clientapp[3])

    assert run(putting("metrics", "num-examples", 10**9)) == run(
        putting("metrics", "num-examples", 50)
    )
    assert run(putting("metrics", "num-examples", [-1.0, np.nan])) == run(None)


@pytest.mark.parametrize(
    ("lie", "reason"),
    [
        (putting("arrays", "bias", Array(np.full(3, np.nan))), "NaN"),
        (putting("arrays", "bias", Array(np.full(3, 1e200))), "beyond float32"),
        (putting("arrays", "bias", Array(np.zeros(4))), "has shape (4,)"),
        (putting("arrays", "bias", Array(np.array(list("abc")))), "real numbers"),
        (
            putting("arrays", "bias", Array("float32", (3,), "numpy.ndarray", b"?")),
            "cannot be read",
        ),
        (putting("arrays", "more", Array(np.zeros(1))), "names"),
        (lambda reply, sent: reply.update(more=ArrayRecord()), "2 ArrayRecords"),
        (lambda reply, sent: reply.clear(), "0 ArrayRecords"),
    ],
)
def test_an_unusable_update_is_left_out_and_explained(lie, reason, caplog):
    result = RobustFedAvg().start(Clients(lie), packed(FIRST), 15)
    assert error(result) < 0.05 and reason in caplog.text
    assert result.train_metrics_clientapp[1]["invalid-updates"] == 3


@pytest.mark.parametrize(
    ("key", "value"), [("loss", 1e9), ("loss", np.nan), ("loss", [1.0, 2.0]), ("invented", 1)]
)
def test_a_minority_decides_no_metric(key, value):
    result = RobustFedAvg().start(Clients(putting("metrics", key, value)), packed(FIRST), 1)
    assert dict(result.evaluate_metrics_clientapp[1]) == {"loss": 0.5}
    assert result.train_metrics_clientapp[1]["loss"] == 0.5


def test_statistics_and_counters_are_medians_and_every_array_keeps_its_type():
    def lie(reply, sent):
        reply["arrays"].update(packed({"bn.running_var": [-1e6, -1e6], "bn.batches": 10**9}))

    first = FIRST | {"bn.running_var": np.ones(2, np.float16), "bn.batches": np.array(10)}
    arrays = unpacked(RobustFedAvg().start(Clients(lie), packed(first), 1).arrays)
    assert arrays["bn.running_var"] == pytest.approx([1, 1], abs=0.05) and arrays["bn.batches"] == 7
    assert [(k, a.dtype, a.shape) for k, a in arrays.items()] == [
        (k, a.dtype, a.shape) for k, a in first.items()
    ]


@pytest.mark.parametrize(("failing", "moves"), [(4, True), (5, False), (10, False)])
def test_the_model_stays_unless_most_of_the_sampled_nodes_answer(failing, moves):
    clients = Clients(lambda reply, sent: Error(1, "out of memory"), liars=NODES[:failing])
    assert bool(RobustFedAvg().start(clients, packed(FIRST), 1).arrays) == moves


class Unequal(Clients):
    """Node n has n examples, and returns n for every weight."""

    def answer(self, message):
        node = message.metadata.dst_node_id
        arrays = packed({key: np.full_like(array, node) for key, array in FIRST.items()})
        return RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": node})})


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"defense": "mean"}, [10, 20, 120]),
        ({"defense": "mean", "weighting": "equal"}, [1, 1, 1]),
        ({"tolerate": 0}, [10, 20, 120]),
        ({"defense": "mean", "weighting": {10: 5, 20: 1, 120: 2}}, [5, 1, 2]),
    ],
)
def test_nodes_count_by_their_examples_or_by_your_weights(settings, weights):
    strategy = RobustFedAvg(**settings)
    result = strategy.start(Unequal(nodes=[10, 20, 120]), packed(FIRST), 1)
    wanted = np.average([10, 20, 120], weights=weights)
    np.testing.assert_allclose(result.arrays["bias"].numpy(), wanted, rtol=1e-6)


def test_a_defense_that_cannot_weigh_counts_nodes_alike():
    result = RobustFedAvg(defense="median").start(Unequal(nodes=[10, 20, 90]), packed(FIRST), 1)
    assert result.arrays["bias"].numpy().tolist() == [20] * 3


def test_with_the_mean_for_a_defense_it_is_fedavg():
    def run(strategy):
        random.seed(0)
        return strategy.start(Clients(), packed(FIRST), 3).arrays["weight"].numpy()

    np.testing.assert_allclose(run(RobustFedAvg(defense="mean")), run(FedAvg()), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"defense": "medain"},
        {"tolerate": -1},
        {"quorum": 1},
        {"max_nodes": 0},
        {"weighting": "size"},
        {"local_steps": 0},
    ],
)
def test_bad_settings_are_refused_before_the_run(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        RobustFedAvg(**settings)


@pytest.mark.parametrize("side", ["Server", "Client"])
def test_flowers_central_privacy_is_refused(side):
    wrapper = getattr(flwr.serverapp.strategy, f"DifferentialPrivacy{side}SideFixedClipping")
    with pytest.raises(InputError, match="privacy would be false"):
        wrapper(RobustFedAvg(), 1.0, 1.0, len(NODES)).start(Clients(), packed(FIRST), 1)


def test_larger_nodes_that_train_longer_get_fedavgs_result():
    class Epochs(Clients):
        def answer(self, message):
            reply, rows = super().answer(message), message.metadata.dst_node_id
            sent, trained = unpacked(message.content["arrays"]), unpacked(reply["arrays"])
            reply["arrays"] = packed({k: a + (trained[k] - a) * rows / 50 for k, a in sent.items()})
            reply["metrics"]["num-examples"] = rows
            return reply

    def run(strategy):
        random.seed(0)
        result = strategy.start(Epochs(nodes=[10, 11, 12, 30, 60]), packed(FIRST), 5)
        return result.arrays["weight"].numpy()

    np.testing.assert_allclose(run(RobustFedAvg()), run(FedAvg()), atol=0.005)
