"""The operator's line to a running master."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import grpc
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd._proto.byzmd_pb2_grpc import OperatorStub
from byzmd.common import Record, RunError, printable
from byzmd.common.credentials.cluster import Cluster
from byzmd.worker.link.connection import Link


class Operator:
    def __init__(self, address: str, cluster: Cluster | None, patience: float = 15) -> None:
        self.cluster, self.patience = cluster, patience
        self.link = Link(address, cluster.operator() if cluster else None)

    def status(self) -> Record:
        return self.dismiss(())

    def dismiss(self, names: Sequence[str]) -> Record:
        """Free these workers' seats, and return the status."""
        return dict(json.loads(asyncio.run(self._call(pb.Instruction(dismiss=names))).json))

    async def _call(self, instruction: pb.Instruction) -> Any:
        try:
            async with self.link.channel() as channel:
                stub: Any = OperatorStub(channel)
                return await stub.Operate(instruction, timeout=self.patience)
        except grpc.aio.AioRpcError as error:
            if error.code() == StatusCode.PERMISSION_DENIED:
                why = printable(error.details() or "")
            elif error.code() == StatusCode.UNIMPLEMENTED:
                why = "what listens there is no byzmd master, or one of another version"
            else:
                why = await self.link.explain(error)
            raise RunError(f"cannot ask the master at {self.link.address}: {why}") from None
