"""Flower's clients in this process, of which a few may lie."""

import contextlib

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict

NODES = [2**63 + 7 * index for index in range(10)]
LIARS = set(NODES[:3])
FIRST = {"weight": np.zeros((4, 5), np.float32), "bias": np.zeros(3, np.float32)}


def enter_a_run(assign):
    """Newer releases make a Message only inside a run. `assign` is a `setattr`."""
    with contextlib.suppress(ModuleNotFoundError):
        from flwr.supercore.task_identity import TaskIdentity

        for name in "_run_id", "_node_id", "_task_id":
            assign(TaskIdentity, name, 1)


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
