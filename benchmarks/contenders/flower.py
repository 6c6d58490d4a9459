"""Flower with FedAvg, or with Krum if $STRATEGY says so.

This is its direct gRPC transport. That is deprecated, but much the faster: the SuperLink runtime
polls, and takes seconds a round.
"""

import logging
import os
import sys
import time
from typing import Any

import flwr
import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.server.strategy import FedAvg, Krum
from trivial import Trivial, main


def serve(port: int, dim: int, workers: int, rounds: int) -> list[float]:
    starts = []

    def begin(_: int) -> dict[str, Any]:
        starts.append(time.perf_counter())
        return {}

    class Announcing(flwr.server.Server):
        def fit(self, *given: Any, **named: Any) -> Any:
            print("listening", file=sys.stderr, flush=True)
            return super().fit(*given, **named)

    options = {
        "min_fit_clients": workers,
        "min_available_clients": workers,
        "fraction_evaluate": 0,
        "on_fit_config_fn": begin,
        "initial_parameters": flwr.common.ndarrays_to_parameters([np.zeros(dim, np.float32)]),
    }
    if os.environ["STRATEGY"] == "krum":
        strategy = Krum(num_malicious_clients=max(0, (workers - 3) // 2), **options)
    else:
        strategy = FedAvg(**options)
    flwr.server.start_server(
        server_address=f"127.0.0.1:{port}",
        server=Announcing(client_manager=flwr.server.SimpleClientManager(), strategy=strategy),
        config=flwr.server.ServerConfig(rounds),
    )
    return starts


def work(port: int, problem: Trivial) -> None:
    class Client(NumPyClient):
        def fit(self, parameters: list[np.ndarray], config: object) -> Any:
            return [problem.gradient(parameters[0])], 1, {}

    client = Client().to_client()
    start_client(server_address=f"127.0.0.1:{port}", client=client, insecure=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(serve, work)
