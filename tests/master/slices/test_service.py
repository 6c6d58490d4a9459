"""What a worker gains by cheating one slice, over real gRPC: nothing."""

import asyncio
import contextlib
import itertools

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import PeerError
from byzmd.common.queries.gradient import Gradient
from byzmd.common.wire.chunks import encode
from byzmd.master.protocol.broadcast import Broadcast, Seal, Tickets
from byzmd.master.slices.service import SliceService
from byzmd.master.transport.listener import listen
from byzmd.master.transport.tls import TlsDoor
from byzmd.worker.link.connection import Link
from byzmd.worker.link.slices import EXCHANGE

DIM = 300_000
"""Two chunks."""


class Bench:
    """Slice 0 of a run, with its coordinator's tickets for round 1."""

    async def start(self, stack, folder):
        self.cluster = Cluster.create(folder / "cluster", "127.0.0.1:1")
        invites = dict(zip("ab", self.cluster.invite(["a", "b"]), strict=True))
        door, seal = TlsDoor("127.0.0.1:0", self.cluster), Seal(b"key")
        self.service, self.rows = SliceService(door, 0, seal), np.zeros((2, DIM), np.float32)
        server = await listen(self.service, 2)
        stack.push_async_callback(server.stop, 0)
        self.channels = {
            name: await stack.enter_async_context(Link(door.address, invite).channel())
            for name, invite in invites.items()
        }
        query = Gradient(1, np.zeros(1, np.float32))
        self.service.open(Broadcast(query), self.rows)
        self.tickets = Tickets(query, pb.Ask(slices=[{}]), seal, itertools.count(1))

    def ticket(self, name="a"):
        return pb.MasterMessage.FromString(*self.tickets.ask(name, "ab".index(name), 0)).ask.ticket

    async def open(self, ticket, name="a"):
        call = self.channels[name].stream_stream(EXCHANGE)(metadata=[(wire.TICKET, ticket)])
        await call.read()
        return call

    def counts(self, *receipts):
        with contextlib.suppress(PeerError):
            return self.tickets.is_finite_elsewhere(0, pb.Report(receipts=receipts))


def part(value, size=DIM, number=1):
    head = pb.WorkerMessage(report=pb.Report(query="gradient", number=number))
    return list(encode(head, np.full(size, value, np.float32)))


async def send(call, messages):
    """Send nothing after what ends the stream: in grpc.aio a failed write hides the answer."""
    for message in messages:
        await call.write(message)
    raw = await call.read()
    return pb.MasterMessage.FromString(raw).receipt if isinstance(raw, bytes) else pb.Receipt()


async def refusal(work):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await work
    assert caught.value.code() in (StatusCode.PERMISSION_DENIED, StatusCode.UNAVAILABLE)
    return caught.value.details()


@pytest.fixture
def on_bench(tmp_path):
    async def run(story):
        async with contextlib.AsyncExitStack() as stack:
            await (bench := Bench()).start(stack, tmp_path)
            await story(bench)

    return lambda story: asyncio.run(run(story))


def test_only_a_whole_valid_part_gets_a_receipt_that_counts(on_bench):
    async def story(bench):
        first, second = part(1)
        for messages in (
            part(1, DIM + 1)[:1],
            part(1, number=2)[:1],
            [second],
            [first, part(2)[1]],
            [b"\xff"],
        ):
            receipt = await send(await bench.open(bench.ticket()), messages)
            assert receipt.fault and bench.counts(receipt) is None
        receipt = await send(await bench.open(bench.ticket()), part(np.nan))
        assert bench.counts(receipt) is False
        assert bench.counts(pb.Receipt(seal=receipt.seal, finite=True)) is None
        receipt = await send(await bench.open(bench.ticket()), part(3))
        assert bench.counts(receipt) and (bench.rows[0] == 3).all()
        assert bench.counts() is None and bench.counts(receipt, receipt) is None
        assert bench.counts(await send(await bench.open(bench.ticket("b"), "b"), part(4))) is None
        bench.ticket()
        assert bench.counts(receipt) is None

    on_bench(story)


def test_a_row_with_a_receipt_cannot_be_changed(on_bench):
    async def story(bench):
        begun, unused, latest = bench.ticket(), bench.ticket(), bench.ticket()
        slow = await bench.open(begun)
        await slow.write(part(9)[0])
        assert bench.counts(await send(await bench.open(latest), part(1)))
        assert "no longer holds" in await refusal(slow.read())
        for ticket in unused, latest:
            assert "has been used" in await refusal(bench.open(ticket))
        late = await bench.open(bench.ticket("b"), "b")
        bench.service.close()
        assert not (await send(late, part(9)[:1])).seal
        assert (bench.rows == [[1], [0]]).all()

    on_bench(story)


def test_a_ticket_is_for_one_worker_and_ends_with_its_invite(on_bench):
    async def story(bench):
        assert "another worker's" in await refusal(bench.open(bench.ticket("a"), "b"))
        receipt = await send(await bench.open(bench.ticket("b"), "b"), part(0))
        for forged in (
            bench.ticket("b").replace(b'["b", 1,', b'["b", 0,'),
            receipt.seal + b"receipt 2 0 True",
            b"",
        ):
            assert "forged" in await refusal(bench.open(forged, "b"))
        call = await bench.open(bench.ticket())
        bench.cluster.revoke(["a"])
        assert "revoked" in await refusal(send(call, part(1)[:1]))
        assert not bench.rows.any()

    on_bench(story)
