"""One gRPC stream a worker, carrying raw bytes in 1 MiB chunks: no protobuf and no check."""

import asyncio
import os
import sys
import time
from typing import Any

import grpc
import numpy as np
from trivial import Trivial, main

CHUNK = 2**20


def chunks(array: np.ndarray) -> list[bytes]:
    data = array.view(np.uint8).data
    return [bytes(data[start : start + CHUNK]) for start in range(0, len(data), CHUNK)]


async def receive(stream: Any, array: np.ndarray) -> bool:
    data = array.view(np.uint8).data
    for start in range(0, len(data), CHUNK):
        if (chunk := await stream.read()) is grpc.aio.EOF:
            return False
        data[start : start + CHUNK] = chunk
    return True


async def serve(port: int, dim: int, workers: int, rounds: int) -> list[float]:
    weights, rows = np.zeros(dim, np.float32), np.zeros((workers, dim), np.float32)
    joined: asyncio.Queue[Any] = asyncio.Queue()
    finished = asyncio.Event()

    async def train(_: object, stream: Any) -> None:
        joined.put_nowait(stream)
        await finished.wait()

    async def exchange(stream: Any, broadcast: list[bytes], row: np.ndarray) -> None:
        for chunk in broadcast:
            await stream.write(chunk)
        await receive(stream, row)

    methods = {"Train": grpc.stream_stream_rpc_method_handler(train)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Bare", methods)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    print("listening", file=sys.stderr, flush=True)
    streams, starts = [await joined.get() for _ in range(workers)], []
    for _ in range(rounds):
        starts.append(time.perf_counter())
        broadcast = chunks(weights)
        await asyncio.gather(*map(exchange, streams, [broadcast] * workers, rows))
        weights -= 0.01 * rows.mean(0)
    finished.set()
    await server.stop(5)
    return starts


async def work(port: int, problem: Trivial) -> None:
    weights = problem.initial_weights()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        stream = channel.stream_stream("/Bare/Train")()
        while await receive(stream, weights):
            for chunk in chunks(problem.gradient(weights)):
                await stream.write(chunk)


if __name__ == "__main__":
    run = asyncio.run
    if os.environ["STRATEGY"] == "grpc-tuned":
        from byzmd.common.process import keep_freed_memory
        from byzmd.common.process import run_loop as run

        keep_freed_memory()
    main(lambda *shape: run(serve(*shape)), lambda *given: run(work(*given)))
