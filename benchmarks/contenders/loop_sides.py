"""One training loop, with AdamW and a scheduler, as a site of byzmd or of Flower; Flower's server.

python loop_sides.py FOLDER byzmd|flower ADDRESS INDEX [ATTACK [FROM]]
python loop_sides.py FOLDER server ADDRESS

FOLDER has plan.json and data.pt. The first site adds each global model's accuracy to `accuracies`.
"""

import json
import logging
import sys
from pathlib import Path

import numpy as np

folder, role, address, *rest = Path(sys.argv[1]), *sys.argv[2:]
plan = json.loads((folder / "plan.json").read_text())
logging.disable(logging.WARNING)


class Site:
    def __init__(self, index: int) -> None:
        import torch
        from torch import nn

        data, self.index = torch.load(folder / "data.pt", mmap=True), index
        self.train, self.test = data["sites"][index], data["test"]
        torch.manual_seed(plan["seed"])
        layers, widths = [], plan["widths"]
        for before, after in zip([784, *widths], widths, strict=False):
            layers += [nn.Linear(before, after), *[nn.BatchNorm1d(after)] * plan["norm"], nn.ReLU()]
        self.model = nn.Sequential(*layers, nn.Linear(widths[-1], 10))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), plan["rate"], fused=True)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.95)
        self.rows = len(self.train[1])
        torch.manual_seed(1000 * plan["seed"] + index)
        (folder / "loaded").touch()

    def train_one_epoch(self) -> None:
        import torch

        self.model.train()
        for batch in torch.randperm(self.rows).tensor_split(-(-self.rows // 32)):
            self.optimizer.zero_grad()
            scores = self.model(self.train[0][batch])
            torch.nn.functional.cross_entropy(scores, self.train[1][batch]).backward()
            self.optimizer.step()
        self.scheduler.step()

    def validate(self) -> float:
        accuracy = (self.model.eval()(self.test[0]).argmax(1) == self.test[1]).double().mean()
        if self.index == plan["first"]:
            with (folder / "accuracies").open("a") as file:
                print(accuracy.item(), file=file)
        return accuracy.item()


def byzmd_site(site: Site, attack: str | None = None, start: str = "1") -> None:
    import byzmd.torch

    name, lie = (
        f"site-{site.index}",
        {"attack": attack, "attack_from": int(start)} if attack else {},
    )
    for round in byzmd.torch.join(site.model, address, name=name, rows=site.rows, **lie):
        if round.number > 1:
            round.report(accuracy=site.validate())
        site.train_one_epoch()
    site.validate()


def flower_site(site: Site) -> None:
    import flwr
    import torch

    class Client(flwr.client.NumPyClient):
        def get_parameters(self, config):
            return [tensor.numpy() for tensor in site.model.state_dict().values()]

        def load(self, parameters):
            tensors = zip(site.model.state_dict(), map(torch.tensor, parameters), strict=True)
            site.model.load_state_dict(dict(tensors))

        def fit(self, parameters, config):
            self.load(parameters)
            site.train_one_epoch()
            return self.get_parameters({}), site.rows, {}

        def evaluate(self, parameters, config):
            self.load(parameters)
            return 0.0, site.rows, {"accuracy": site.validate()}

    flwr.client.start_client(server_address=address, client=Client().to_client(), insecure=True)


def flower_server() -> None:
    """FedAvg's defaults, but that it waits for every site. By default each round then sends the
    model out again to be evaluated, which the plan can switch off."""
    import flwr

    everyone = dict.fromkeys(("min_fit_clients", "min_available_clients"), plan["sites"])
    strategy = flwr.server.strategy.FedAvg(fraction_evaluate=plan["evaluates"], **everyone)

    class Saving(flwr.server.Server):
        def fit(self, num_rounds, timeout):
            outcome = super().fit(num_rounds, timeout)
            np.savez(folder / "model.npz", *flwr.common.parameters_to_ndarrays(self.parameters))
            return outcome

    flwr.server.start_server(
        server_address=address,
        server=Saving(client_manager=flwr.server.SimpleClientManager(), strategy=strategy),
        config=flwr.server.ServerConfig(plan["rounds"]),
    )


if role == "server":
    flower_server()
else:
    {"byzmd": byzmd_site, "flower": flower_site}[role](Site(int(rest[0])), *rest[1:])
