"""The strategy under Flower's own round loop. test_examples.py runs it behind a SuperLink."""

import random

import numpy as np
import pytest

pytest.importorskip("flwr")

from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity

from byzmd.common.errors import InputError
from byzmd.flower import RobustFedAvg

NODES = [2**63 + 7 * index for index in range(10)]
LIARS = set(NODES[:3])
FIRST = {"weight": np.zeros((4, 5), np.float32), "bias": np.zeros(3, np.float32)}


@pytest.fixture(autouse=True)
def inside_a_run(monkeypatch):
    for name in "_run_id", "_node_id", "_task_id":
        monkeypatch.setattr(TaskIdentity, name, 1)
    random.seed(0)  # Flower samples with it.


class Clients:
    """A Grid whose nodes pull every number toward 1. `lie(reply, sent)` edits a liar's reply."""

    def __init__(self, lie=None, nodes=NODES, liars=LIARS):
        self.lie, self.nodes, self.liars, self.rng = lie, nodes, liars, np.random.default_rng(0)

    def get_node_ids(self):
        return self.nodes

    def send_and_receive(self, messages, timeout):
        return [Message(self.answer(message), reply_to=message) for message in messages]

    def answer(self, message):
        sent = unpacked(message.content["arrays"])
        trained = {k: 0.7 * a + 0.3 + self.rng.normal(0, 0.02, a.shape) for k, a in sent.items()}
        metrics = MetricRecord({"num-examples": 10, "loss": 0.5})
        reply = RecordDict({"arrays": packed(trained), "metrics": metrics})
        if self.lie and message.metadata.dst_node_id in self.liars:
            return self.lie(reply, sent) or reply
        return reply


def packed(arrays):
    return ArrayRecord({key: Array(np.asarray(array)) for key, array in arrays.items()})


def unpacked(record):
    return {key: array.numpy() for key, array in record.items()}


def error(result):
    return np.abs(result.arrays["weight"].numpy() - 1).max()


def pull_back(reply, sent):
    reply["arrays"] = packed({key: array - 3 for key, array in sent.items()})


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
    clients = Clients(putting("arrays", "bias", Array(np.full(3, 9.0))), range(2, 32), {3, 9, 27})
    result = strategy.start(clients, packed(FIRST), 80)
    assert set(strategy.excluded) == {3, 9, 27}
    np.testing.assert_allclose(result.arrays["bias"].numpy(), 1, atol=0.05)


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
    assert strategy._aggregator._roster.taken == 12


def test_a_minority_gains_nothing_by_its_claimed_example_counts():
    def run(lie):
        random.seed(0)
        result = RobustFedAvg().start(Clients(lie), packed(FIRST), 3)
        return result.arrays["weight"].data, dict(result.evaluate_metrics_clientapp[3])

    assert run(putting("metrics", "num-examples", 10**9)) == run(None)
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
        ({"tolerate": 0}, [10, 20, 90]),
        ({"tolerate": 1}, [10, 20, 20]),
        ({"weighting": "equal"}, [1, 1, 1]),
        ({"weighting": {10: 5, 20: 1, 90: 2}}, [5, 1, 2]),
    ],
)
def test_nodes_count_by_their_capped_examples_or_by_your_weights(settings, weights):
    strategy = RobustFedAvg(defense="mean", **settings)
    result = strategy.start(Unequal(nodes=[10, 20, 90]), packed(FIRST), 1)
    wanted = np.average([10, 20, 90], weights=weights)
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
    ],
)
def test_bad_settings_are_refused_before_the_run(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        RobustFedAvg(**settings)
