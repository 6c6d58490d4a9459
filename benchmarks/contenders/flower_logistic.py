"""Logistic regression on Flower's direct gRPC transport, its faster one: FedAvg or Newton.

python flower_logistic.py PLAN.json server ADDRESS, or ... client ADDRESS TABLE.csv

The plan gives the sites for nothing what byzmd has to agree on: the columns, the categories and
their scales. It also says after which round the fit is close enough, which no user would know.
"""

import csv
import json
import logging
import sys
from pathlib import Path
from typing import Any

import numpy as np


def design(path: Path, plan: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = [
        [row[name] == level if level else float(row[name]) for row in rows]
        for name, _, level in (term.partition("=") for term in plan["terms"])
    ]
    scaled = (np.array(columns, float).T - plan["centers"]) / plan["scales"]
    return np.c_[np.ones(len(rows)), scaled], np.array([float(row["y"]) for row in rows])


def local_fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray, plan: dict[str, Any]) -> list:
    """FedAvg's new weights, or for Newton the mean gradient and Hessian."""
    if plan["method"] == "newton":
        chance = 1 / (1 + np.exp(-x @ weights))
        return [x.T @ (chance - y) / y.size, (x.T * (chance * (1 - chance))) @ x / y.size]
    for _ in range(plan["steps"]):
        weights = weights - plan["rate"] * x.T @ (1 / (1 + np.exp(-x @ weights)) - y) / y.size
    return [weights]


def advance(weights: np.ndarray, means: list) -> np.ndarray:
    return means[0] if len(means) == 1 else weights - np.linalg.solve(means[1], means[0])


def serve(plan: dict[str, Any], address: str) -> None:
    class Strategy(flwr.server.strategy.FedAvg):
        weights = np.zeros(len(plan["terms"]) + 1)

        def initialize_parameters(self, client_manager: object) -> Any:
            return flwr.common.ndarrays_to_parameters([self.weights])

        def aggregate_fit(self, number: int, results: Any, failures: Any) -> Any:
            means = super().aggregate_fit(number, results, failures)[0]
            self.weights = advance(self.weights, flwr.common.parameters_to_ndarrays(means))
            if number == plan["rounds"]:
                np.save(plan["model"], self.weights)
            return self.initialize_parameters(None), {}

    sites = plan["sites"]
    strategy = Strategy(min_fit_clients=sites, min_available_clients=sites, fraction_evaluate=0)
    config = flwr.server.ServerConfig(plan["rounds"])
    flwr.server.start_server(server_address=address, strategy=strategy, config=config)


def work(plan: dict[str, Any], address: str, table: str) -> None:
    x, y = design(Path(table), plan)

    class Site(flwr.client.NumPyClient):
        def fit(self, parameters: list[np.ndarray], config: object) -> Any:
            return local_fit(x, y, parameters[0], plan), y.size, {}

    flwr.client.start_client(server_address=address, client=Site().to_client(), insecure=True)


if __name__ == "__main__":
    import flwr

    logging.disable(logging.WARNING)
    path, role, *rest = sys.argv[1:]
    (serve if role == "server" else work)(json.loads(Path(path).read_text()), *rest)
