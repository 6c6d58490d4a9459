"""Flower's FedAvg around PyTorch's AdamW at byzmd's default rate, on a task of digits.py.

`fedavg` runs Flower's own round loop in this process. As a program, this is one side of a real run
on Flower's direct gRPC transport, its faster one:

python flower_adamw.py TASK.json server ADDRESS ACCURACY, or ... client ADDRESS INDEX
"""

import json
import logging
import sys
import time
from pathlib import Path
from typing import Any

import flwr
import torch
from digits import Task, accuracy, held_out, read_task
from flwr.common import NDArrays, ndarrays_to_parameters
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import FedAvg
from torch import nn

from byzmd.common.job import NETWORK_RATE

ROUNDS, LOCAL_STEPS, BATCH_SIZE = 20, 20, 32


def arrays(module: nn.Module) -> NDArrays:
    return [tensor.numpy().copy() for tensor in module.state_dict().values()]


def load(module: nn.Module, weights: NDArrays) -> nn.Module:
    module.load_state_dict(dict(zip(module.state_dict(), map(torch.tensor, weights), strict=True)))
    return module


class Site(flwr.client.NumPyClient):
    """It keeps AdamW's moments from round to round if `keeps_moments` is set."""

    def __init__(self, task: Task, index: int, keeps_moments: bool) -> None:
        self.module, self.data, self.keeps_moments = task.module(), task.site(index), keeps_moments
        self.optimizer = torch.optim.AdamW(self.module.parameters(), NETWORK_RATE, weight_decay=0)
        self.generator = torch.Generator().manual_seed(task.seed * task.sites + index)

    def fit(self, parameters: NDArrays, config: object) -> Any:
        load(self.module, parameters)
        if not self.keeps_moments:
            self.optimizer.state.clear()
        for _ in range(LOCAL_STEPS):
            chosen = torch.randperm(len(self.data), generator=self.generator)[:BATCH_SIZE]
            images, labels = self.data[chosen]
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.module(images), labels).backward()
            self.optimizer.step()
        return arrays(self.module), len(self.data), {}


class Nearby(ClientProxy):
    """A client in the server's process. FedAvg with no evaluation on clients only calls `fit`."""

    get_properties = get_parameters = evaluate = reconnect = None

    def __init__(self, index: int, site: Site) -> None:
        super().__init__(str(index))
        self.client = site.to_client()

    def fit(self, ins: Any, timeout: object, group_id: object) -> Any:
        return self.client.fit(ins)


def strategy(task: Task) -> FedAvg:
    """The server measures the accuracy: by default Flower would send out the model again for it."""
    module = task.module()

    def evaluate(number: int, weights: NDArrays, config: object) -> Any:
        return 0.0, {"accuracy": accuracy(load(module, weights), held_out())}

    return FedAvg(
        min_fit_clients=task.sites,
        min_available_clients=task.sites,
        fraction_evaluate=0,
        evaluate_fn=evaluate,
        initial_parameters=ndarrays_to_parameters(arrays(module)),
    )


def fedavg(task: Task, keeps_moments: bool) -> float:
    """The accuracy after the last round."""
    logging.getLogger("flwr").setLevel(logging.ERROR)
    clients = flwr.server.SimpleClientManager()
    for index in range(task.sites):
        clients.register(Nearby(index, Site(task, index, keeps_moments)))
    server = flwr.server.Server(client_manager=clients, strategy=strategy(task))
    server.set_max_workers(1)
    history, _ = server.fit(ROUNDS, timeout=None)
    return history.metrics_centralized["accuracy"][-1][1]


def serve(task: Task, address: str, target: float) -> None:
    """Print the rounds and the seconds from the start of round 1 until the accuracy is reached."""

    class Timed(flwr.server.Server):
        def fit(self, num_rounds: int, timeout: float | None) -> Any:
            print("listening", file=sys.stderr, flush=True)
            self.client_manager().wait_for(task.sites)
            self.parameters = self.strategy.initialize_parameters(self.client_manager())
            began = time.monotonic()
            for number in range(1, num_rounds + 1):
                self.parameters = self.fit_round(number, timeout)[0]
                seconds = time.monotonic() - began
                metrics = self.strategy.evaluate(number, self.parameters)[1]
                if metrics["accuracy"] >= target:
                    break
            print(
                json.dumps({"rounds": number, "seconds": seconds, "metrics": metrics}), flush=True
            )
            return flwr.server.History(), seconds

    flwr.server.start_server(
        server_address=address,
        server=Timed(client_manager=flwr.server.SimpleClientManager(), strategy=strategy(task)),
        config=flwr.server.ServerConfig(ROUNDS),
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    path, role, address, argument = sys.argv[1:]
    if role == "server":
        serve(read_task(Path(path)), address, float(argument))
    else:
        site = Site(read_task(Path(path)), int(argument), keeps_moments=False)
        flwr.client.start_client(server_address=address, client=site.to_client(), insecure=True)
