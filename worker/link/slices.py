"""A round under --slices: the weights come from several places, and the gradient goes to them."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap
from typing import Any

import grpc

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, InputError, PeerError, log, printable, wire
from byzmd.common.wire.chunks import Payload
from byzmd.common.wire.packing import part_of
from byzmd.worker.link.connection import Link
from byzmd.worker.link.stream import KeptWeights, Send, Stream

EXCHANGE = "/byzmd.v1.Slice/Exchange"


class SliceFailed(Exception):
    """The worker hangs up on the master then: a report that lacks a part would count as invalid."""


class SliceLinks:
    """They must show the master's own certificate, so a worker trusts nobody new."""

    def __init__(self, name: str, link: Link) -> None:
        self._name, self._link = name, link
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._streams: list[tuple[pb.Span, Stream]] = []

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def fetch(self, ask: pb.Ask, weights: Array, kept: KeptWeights) -> bool:
        """Fill `weights`. False if the round has closed."""
        edges = [0, *(one.stop for one in ask.slices)]
        if [*(one.start for one in ask.slices), weights.size] != edges or edges != sorted(edges):
            raise PeerError("slices that do not make up the weights")
        if len(ask.slices) > wire.MOST_SLICES:
            raise PeerError(f"more than {wire.MOST_SLICES} slices")
        metadata = grpc.aio.Metadata((wire.TICKET, ask.ticket), (wire.HOLDS, str(kept.number)))
        for _, stream in self._streams:
            stream.call.cancel()
        self._streams = [(one, self._open(one.address, metadata)) for one in ask.slices]

        async def fetch_part(span: pb.Span, stream: Stream) -> bool:
            with _naming(span):
                if (heard := await stream.message()) is None:
                    return False
                head, part = heard[0].ask, slice(span.start, span.stop)
                await stream.fill(weights[part], head.weights, heard[1])
            kept.complete(head, weights, part)
            return True

        return all(await asyncio.gather(*starmap(fetch_part, self._streams)))

    async def deliver(self, send: Send, report: pb.Report, gradient: Payload) -> None:
        """Send each slice its part, and add their receipts to `report`."""
        head = pb.Report(query=report.query, number=report.number)

        async def deliver_part(span: pb.Span, stream: Stream) -> pb.Receipt:
            with _naming(span):
                await send(stream, head, part_of(gradient, span.start, span.stop))
                heard = await stream.message()
            receipt = heard[0].receipt if heard else pb.Receipt()
            if receipt.fault:
                log.warning("%s: a slice says it sent %s", self._name, printable(receipt.fault))
            return receipt

        report.receipts.extend(await asyncio.gather(*starmap(deliver_part, self._streams)))

    def _open(self, address: str, metadata: grpc.aio.Metadata) -> Stream:
        if address not in self._channels:
            if len(self._channels) >= wire.MOST_SLICES:
                raise PeerError("ever new addresses of slices")
            try:
                self._channels[address] = replace(self._link, address=address).channel()
            except InputError:
                raise PeerError(f"{printable(address)!r} as the address of a slice") from None
        exchange: Any = self._channels[address].stream_stream(EXCHANGE)
        return Stream(exchange(metadata=metadata), self._name)


@contextlib.contextmanager
def _naming(span: pb.Span) -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        why = printable(error.details() or "the connection broke")
        raise SliceFailed(f"the master's slice at {span.address} failed: {why}") from None
