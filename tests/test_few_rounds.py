"""Local optimizers, outer optimizers, compression and slow links."""

import os
import re
import sys

import numpy as np
import pytest
from support import datasets
from support.folders import lines, weights
from support.problems import HERE
from support.relay import Relay

import byzmd
from byzmd.master.core.steps import make_outer

STEPS = {"problem": f"{HERE}:Pulled", "workers": 2, "defense": "mean", "average": "last"}


def trained(tmp_path, name, train=byzmd.simulate, **job):
    return train(**job, out=tmp_path / name), weights(tmp_path / name)


@pytest.mark.parametrize("outer", ["none", "nesterov:0.7:0.9"])
@pytest.mark.parametrize("local", ["sgd", "adamw"])
def test_a_run_is_fedavg_around_pytorchs_optimizers(tmp_path, local, outer):
    torch = pytest.importorskip("torch")
    rate, decay, mu = 0.05, 0.1 * (local == "adamw"), 0.3
    job = {
        "local_optimizer": local,
        "outer_optimizer": outer,
        "proximal": mu,
        "weight_decay": decay,
    }
    _, ours = trained(tmp_path, "run", **STEPS | job, rounds=3, local_steps=5, step=rate)
    shared = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    settings = {"lr": 1.0} if outer == "none" else {"lr": 0.7, "momentum": 0.9, "nesterov": True}
    server = torch.optim.SGD([shared], **settings)
    for _ in range(3):
        ends = [shared.detach().clone().requires_grad_() for _ in range(2)]
        for index, own in enumerate(ends):
            kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[local]
            optimizer = kind([own], lr=rate, weight_decay=decay)
            for _ in range(5):
                own.grad = (own - 10.0**index + mu * (own - shared)).detach()
                optimizer.step()
        shared.grad = (shared - sum(ends) / 2).detach()
        server.step()
    np.testing.assert_allclose(ours, shared.detach().numpy(), rtol=1e-9)


def test_the_outer_adam_goes_on_from_the_state_that_format_2_stored():
    whole, resumed, updates = make_outer("adam"), make_outer("adam"), np.arange(6.0).reshape(2, 3)
    whole.direction(updates[0])
    resumed.state = {"count": np.ones(1), "first": updates[0], "second": updates[0] ** 2}
    np.testing.assert_allclose(resumed.direction(updates[1]), whole.direction(updates[1]))


@pytest.fixture
def table(tmp_path):
    data = datasets.digits(tmp_path / "rows.csv")
    return {
        "problem": "logistic",
        "data": data,
        "target": "label",
        "workers": 5,
        "seed": 1,
        "fit": "stochastic",
    }


@pytest.mark.parametrize("outer", ["none", "nesterov", "adam"])
@pytest.mark.parametrize("local", [{"local_steps": 20}, {"local_epochs": 2}])
def test_the_defaults_train_in_twenty_rounds_and_resume_to_the_same_bits(
    table, tmp_path, local, outer
):
    job = table | local | {"local_optimizer": "adamw", "outer_optimizer": outer}
    result, whole = trained(tmp_path, "whole", **job, rounds=20)
    assert result["metrics"]["accuracy"] > 0.93 and not result["excluded"]
    trained(tmp_path, "parts", **job, rounds=8)
    assert trained(tmp_path, "parts", resume=True, rounds=20)[1].tobytes() == whole.tobytes()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"defense": "paper", "compress": "int8"}, "does not cover --compress"),
        ({"defense": "paper", "local_epochs": 1}, "does not cover --local-epochs"),
        ({"local_steps": 2, "local_epochs": 1}, "not both"),
        ({"proximal": 0.1}, "acts on local steps"),
        ({"local_optimizer": "adamw"}, "needs --local-steps"),
        ({"local_optimizer": "adamw", "local_steps": 2, "geometry": "simplex"}, "euclidean"),
        ({"outer_optimizer": "nesterow"}, "did you mean 'nesterov'"),
        ({"outer_optimizer": "adam:1:1"}, "MOMENTUM < 1"),
        ({"local_epochs": 1}, "has `rows`"),
    ],
)
def test_what_cannot_work_together_is_refused(settings, message):
    with pytest.raises(byzmd.InputError, match=message):
        byzmd.simulate(**settings)


@pytest.mark.parametrize(("codec", "gain"), [("int8", 3.8), ("int4", 7)])
def test_integers_save_bytes_and_equal_their_simulation(tmp_path, codec, gain):
    job = {"dim": 20_000, "workers": 3, "byzantine": 1, "attack": "sign-flip:3", "rounds": 20}
    job |= {"seed": 1, "local_steps": 2, "step": 0.5}
    plain, _ = trained(tmp_path, "plain", byzmd.run, **job)
    packed, ran = trained(tmp_path, "packed", byzmd.run, **job, compress=codec)
    assert all(plain["bytes"][way] > gain * packed["bytes"][way] for way in ("up", "down"))
    assert packed["metrics"]["loss"] == pytest.approx(plain["metrics"]["loss"], rel=0.02)
    assert trained(tmp_path, "simulated", **job, compress=codec)[1].tobytes() == ran.tobytes()


@pytest.mark.parametrize("geometry", ["auto", "simplex-euclidean", "box:0:1"])
@pytest.mark.parametrize("codec", ["int8", "int4"])
def test_rounding_hands_no_worker_a_weight_below_the_edge_of_its_set(tmp_path, codec, geometry):
    (path := tmp_path / "edge.py").write_text("""
import numpy as np
class Edge:
    geometry = "simplex"
    def __init__(self, shard): pass
    def initial_weights(self): return np.full(20, 0.05)
    def gradient(self, weights, rng):
        assert weights.min() >= 0
        return np.linspace(-1, 1, 20) + rng.normal(size=20)
""")
    job = {"problem": f"{path}:Edge", "workers": 3, "rounds": 200, "average": "last", "step": 0.1}
    assert trained(tmp_path, "run", **job, geometry=geometry, compress=codec)[1][-1] < 1e-3


@pytest.mark.parametrize("codec", ["bf16", "int8", "int4"])
def test_compression_survives_dropped_connections_and_a_resume(tmp_path, codec):
    job = STEPS | {"workers": 3, "byzantine": 1, "attack": "flap:3", "step": 0.5, "quorum": 2}
    job |= {"problem": f"{HERE}:Quadratic", "pace": 0.02, "average": "tail"}
    trained(tmp_path, "run", byzmd.run, **job, compress=codec, rounds=20)
    result, _ = trained(tmp_path, "run", byzmd.run, resume=True, rounds=40)
    assert result["metrics"]["loss"] < 0.01
    assert {line["states"][:2] for line in lines(tmp_path / "run")} == {"TT"}


@pytest.mark.slow
def test_a_slow_transfer_is_not_cut_and_shows_its_progress(spawn, tmp_path):
    """The limits are scaled down, so that each way takes longer than a silence may."""
    (tmp_path / "sitecustomize.py").write_text(
        "from byzmd.common import wire\n"
        "for name in 'KEEPALIVE', 'WORKER_SILENCE', 'MASTER_SILENCE', 'HEARTBEAT':\n"
        "    setattr(wire, name, {'HEARTBEAT': 0.2, 'KEEPALIVE': 0.3}.get(name, 2))\n"
    )
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    job = "--workers 1 --dim 1000000 --rounds 1 --defense mean"
    master = spawn(f"master --listen 127.0.0.1:0 {job}", env=env)
    with Relay(master.address, rate=10**6) as relay:
        worker = spawn(f"worker {relay.address} --name far --keepalive 0.3", env=env)
        for process in master.wait(), worker.wait():
            for way in "received", "sent":
                assert re.search(rf"far:? has {way} \d.0 of 3.8 MiB", process.log), process.log
    assert relay.connections == 1
