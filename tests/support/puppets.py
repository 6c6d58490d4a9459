"""Workers whose every message a test chooses, on real gRPC streams."""

import json
import queue

import grpc
import numpy as np
from support.processes import PATIENCE

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PROTOCOL
from byzmd.common.wire.chunks import encode


def report(number, array, query="gradient", **fields):
    """The messages of one report."""
    head = pb.WorkerMessage(report=pb.Report(query=query, number=number, **fields))
    return [pb.WorkerMessage.FromString(frame) for frame in encode(head, np.asarray(array))]


class Puppet:
    def __init__(self, channel, name=None, instance=1, protocol=PROTOCOL):
        self._outbox, self.notices = queue.SimpleQueue(), []
        train = channel.stream_stream(
            "/byzmd.v1.Master/Train", response_deserializer=pb.MasterMessage.FromString
        )
        self.call = train(iter(self._outbox.get, None), timeout=PATIENCE)
        self.call.add_callback(lambda: self._outbox.put(None))
        if name is not None:
            self.send(
                pb.WorkerMessage(hello=pb.Hello(protocol=protocol, name=name, instance=instance))
            )

    def send(self, *messages):
        for message in messages:
            self._outbox.put(message if isinstance(message, bytes) else message.SerializeToString())

    def ready(self, **fields):
        """Take the setup, and agree to it."""
        self.setup = next(self.call).setup
        fields = {
            "index": self.setup.index,
            "dim": json.loads(self.setup.job)["problem"]["dim"],
        } | fields
        self.send(pb.WorkerMessage(ready=pb.Ready(**fields)))
        return self

    def round(self):
        """The head of the next query, or of the final model; its chunks are skipped."""
        while (message := next(self.call)).WhichOneof("kind") not in ("ask", "finish"):
            self.notices += [message.notice.text] * message.HasField("notice")
        return getattr(message, message.WhichOneof("kind"))

    def answer(self, gradient):
        number = self.round().number
        self.send(*report(number, gradient))
        return number

    def ending(self):
        """The status and the words with which the master ends the stream."""
        try:
            for _ in self.call:
                pass
        except grpc.RpcError:
            pass
        return self.call.code(), self.call.details()

    def hang_up(self):
        self.call.cancel()
