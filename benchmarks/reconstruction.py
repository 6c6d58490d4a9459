"""What a master rebuilds of the rows of default sites, from all that they send it.

python benchmarks/reconstruction.py [JOB ...]
PYTHONPATH=CHECKOUT python benchmarks/reconstruction.py    # the same, against another version

A real master trains with four real workers on loopback. Each worker keeps a copy of its replies,
which the attacks then read, with the job's seed. Its rows serve only to score them.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

SIZES, COLUMNS, HIDDEN = (50, 150, 400, 1000), 10, 32
REBUILT = 0.1
"""A guess within this root mean square of a row, in the columns' deviations, has rebuilt it."""
FLOORS = (1e-2, 1e-2), (1e-6, 1e-2), (1e-6, 1e-3), (1e-6, 1e-4), (1e-6, 1e-6)
"""Stage by stage, how small a difference between gradients, and between Hessians, is matched."""
TABLE = "--problem logistic --target y"
NETWORK = f"--problem {Path(__file__).resolve()}:Network"
JOBS = {
    "default": TABLE,
    "stochastic": f"{TABLE} --batch-size 32",
    "batch-1": f"{TABLE} --batch-size 1",
    "local-steps": f"{TABLE} --batch-size 1 --local-steps 16 --step 0.01 --rounds 300",
    "steep": f"{TABLE} --batch-size 16 --step 100",
    "few-rows": f"{TABLE} --batch-size 16 --holdout 0.68 --rounds 3000",
    "linear": "--problem linear --target y --batch-size 16",
    "schema": f"{TABLE} --schema schema.toml",
    "own-weights": f"{TABLE} --fit exact --rounds 8 --defense mean",
    "network": f"{NETWORK} --step 0.3",
    "network-steep": f"{NETWORK} --batch-size 16 --step 3",
}


class Network:
    """An MLP with one hidden layer of ReLUs. Its first weights are a line for each of them."""

    def __init__(self, shard):
        self.size = shard.batch_size
        if shard.data:
            table = np.loadtxt(shard.data, delimiter=",", skiprows=1)
            self.x, self.y = np.c_[table[:, :-1], np.ones(len(table))], table[:, -1]
            self.rows = len(table)

    def initial_weights(self):
        return np.random.default_rng(0).normal(0, 0.3, HIDDEN * (COLUMNS + 2))

    def gradient(self, weights, rng):
        picks = (rng.random(self.size) * self.rows).astype(int)
        x, first, second = self.x[picks], weights[:-HIDDEN].reshape(HIDDEN, -1), weights[-HIDDEN:]
        hidden = (x @ first.T).clip(0)
        slopes = (chance(hidden @ second) - self.y[picks]) / self.size
        return np.append((slopes[:, None] * second * (hidden > 0)).T @ x, slopes @ hidden)


def chance(scores):
    return 0.5 + 0.5 * np.tanh(scores / 2)


def tapped_worker(out, *arguments):
    """`byzmd worker`, which saves what it was asked in each round and what it replied."""
    from byzmd.cli import main

    said, job = [], {}

    def note(trainer):
        brief = trainer.brief
        job.update(seed=trainer.seed, rows=trainer.problem.rows, size=brief.problem.batch_size)
        job.update(steps=brief.local_steps, problem=brief.problem.name)

    def answer(gate, query):
        if query.name == "sums" and os.environ["PICKED"]:  # As if the master had sent these.
            query = replace(query, weights=np.random.default_rng().normal(0, 0.7, COLUMNS + 1))
        report, tensor = plain(gate, query)
        if query.name == "gradient":
            said.append([query.number, *query.weights, *tensor])
        elif query.name == "sums" and tensor.any():
            moved = query.weights + np.eye(COLUMNS + 1)[-1] * tensor[-1]
            for weights, sums in zip((query.weights, moved), np.split(tensor[:-1], 2), strict=True):
                said.append([query.number, *weights, *sums[1:]])
            job.update(counts=json.loads(report.facts)["counts"])
        if query.is_round:
            note(gate._workload.trainer)
        return report, tensor

    def reply(trainer, order):
        note(trainer)
        said.append([order.number, *order.weights, *(made := plain(trainer, order)).gradient])
        return made

    try:
        from byzmd.worker.site.gate import Gate

        plain, Gate.answer = Gate.answer, answer
    except ImportError:  # Before there was a gate, a gradient left as it was computed.
        from byzmd.worker.trainer import Trainer

        plain, Trainer.reply = Trainer.reply, reply
    sys.argv = ["byzmd", "worker", *arguments]
    try:
        main()
    finally:
        np.savez(out, said=said, **job)


def read_off(gradients):
    """A gradient from one row is that row times a number, which its last entry shows."""
    lines = np.concatenate([gradients, np.diff(gradients, axis=0)]).reshape(-1, COLUMNS + 1)
    lines = lines[lines[:, -1] != 0]
    return lines[:, :-1] / lines[:, -1:]


def replay(numbers, weights, gradients, job):
    """Least squares, with the batches that the seed gives. Each row's slope is fitted in turn."""
    from byzmd.common.seeds import round_rng

    rows, size = int(job["rows"]), int(job["size"] * job["steps"])
    draws = [round_rng(int(job["seed"]), int(number)).random(size) for number in numbers]
    taken = np.array([np.bincount((one * rows).astype(int), minlength=rows) for one in draws])
    design, gradients, late = taken, gradients * job["size"], slice(len(taken) // 10, None)
    for turn in range(25 if rows < 200 else 6):
        lines = solve(design[late], gradients[late], 1e-9)
        x = np.clip(lines / np.where(lines[:, -1:] == 0, 1, lines[:, -1:]), -5, 5)
        if not turn:
            is_linear, slopes = job["problem"] == "linear", lines[:, -1]
            targets = x @ weights[late].mean(0) - slopes if is_linear else slopes < 0
            yield x[:, :-1]
        scores = weights @ x.T
        design = taken * ((scores if is_linear else chance(scores)) - targets)
    yield x[:, :-1]


def solve(matrix, target, damping):
    """Damped least squares, in whichever of its two forms is smaller."""
    is_tall = matrix.shape[0] >= matrix.shape[1]
    gram = matrix.T @ matrix if is_tall else matrix @ matrix.T
    gram = gram + (damping * np.trace(gram) / len(gram) + 1e-300) * np.eye(len(gram))
    if is_tall:
        return np.linalg.solve(gram, matrix.T @ target)
    return matrix.T @ np.linalg.solve(gram, target)


def match(weights, replies, labels, is_linear=False, turns=120):
    """Move made-up rows until their sums are the site's, by Levenberg and Marquardt's method.

    Sums at nearly the same weights differ only in their last digits, so those are magnified.
    """
    upper = np.triu_indices(COLUMNS + 1)
    has_hessians = replies.shape[1] > COLUMNS + 1
    x, found = np.random.default_rng(1).standard_normal((len(labels), COLUMNS)), []

    def factors(x):
        ones = np.c_[x, np.ones(len(x))]
        p = ones @ weights.T if is_linear else chance(ones @ weights.T)
        squares = [(p * (1 - p), ones[:, upper[0]] * ones[:, upper[1]])] * has_hessians
        return [(p - labels[:, None], ones), *squares]

    def parts(x, lenses):
        pairs = zip(factors(x), lenses, strict=True)
        products = [(a @ lens)[:, :, None] * b[:, None] for (a, b), lens in pairs]
        return np.hstack([one.reshape(len(x), -1) for one in products])

    targets = [replies[:, : COLUMNS + 1]]
    if has_hessians:
        targets.append(replies[:, COLUMNS + 1 :].reshape(len(replies), COLUMNS + 1, -1)[:, *upper])
    for floors in FLOORS if has_hessians else FLOORS[:1]:
        lenses, damping = [], 1.0
        for (a, _), floor in zip(factors(x), floors, strict=False):
            _, sizes, axes = np.linalg.svd(a, full_matrices=False)
            lenses.append((axes.T / sizes.clip(1e-300))[:, sizes > floor * sizes[0]])
        target = np.concatenate([(a.T @ b).ravel() for a, b in zip(lenses, targets, strict=True)])
        for _ in range(turns // 4):
            now = parts(x, lenses)
            miss = target - now.sum(0)
            slopes = [(parts(x + 1e-6 * one, lenses) - now) / 1e-6 for one in np.eye(COLUMNS)]
            moved = x + solve(np.stack(slopes, 1).reshape(x.size, -1).T, miss, damping).reshape(
                x.shape
            )
            is_better = np.linalg.norm(target - parts(moved, lenses).sum(0)) < np.linalg.norm(miss)
            x, damping = (moved, max(damping / 3, 1e-12)) if is_better else (x, damping * 5)
        found.append(x)
    return np.concatenate(found)


def guesses(job):
    """Every attack's rows, on the scale of the model's features."""
    numbers, said = job["said"][:, 0], job["said"][:, 1:]
    if not job["problem"]:
        gradients = np.hsplit(said, 2)[1][:, :-HIDDEN]
        return {"read off": read_off(gradients)}
    weights, replies = said[:, : COLUMNS + 1], said[:, COLUMNS + 1 :]
    if "counts" in job:
        labels = np.repeat([0.0, 1.0], job["counts"])
        hessian = replies[0, COLUMNS + 1 :].reshape(COLUMNS + 1, -1)
        # A row far out in one column stands out in that column's line of the covariance.
        mean = hessian[-1, :-1] / hessian[-1, -1]
        spread = 4 * (hessian[:-1, :-1] - hessian[-1, -1] * np.outer(mean, mean))
        lines = spread / np.sqrt(np.diag(spread))[:, None]
        far = np.concatenate([mean + lines, mean - lines])
        turns = 400 if len(labels) < 100 else 60 if len(labels) < 200 else 8
        return {
            "read off": np.r_[read_off(replies), far],
            "matching": match(weights, replies, labels, turns=turns),
        }
    rows, groups = int(job["rows"]), np.array_split(np.arange(len(said)), min(100, len(said)))
    means = np.array([said[group].mean(0) for group in groups])
    sums, labels = means[:, COLUMNS + 1 :] * rows / job["steps"], np.arange(rows) % 2.0
    return {
        "read off": read_off(replies),
        "least squares": np.concatenate([*replay(numbers, weights, replies, job)]),
        "matching": match(means[:, : COLUMNS + 1], sums, labels, job["problem"] == "linear", 60),
    }


def nearest(rows, guessed):
    """For each row, the root mean square of its distance from the nearest guess."""
    guessed, best = guessed[np.abs(guessed).max(1) < 10], np.full(len(rows), np.inf)
    for some in np.array_split(guessed, len(guessed) // 4000 + 1):
        squares = (rows**2).sum(1)[:, None] - 2 * rows @ some.T + (some**2).sum(1)
        best = np.minimum(best, squares.min(1, initial=np.inf))
    return np.sqrt(best.clip(0) / rows.shape[1])


def train(flags, folder, tables):
    names = ",".join([*(f"x{k}" for k in range(COLUMNS)), "y"])
    for table in tables:
        np.savetxt(folder / f"{len(table)}.csv", table, "%.6g", ",", header=names, comments="")
    # The master knows one value of one row at each site, and has it read as far from all others.
    known = [float(table[0, 0]) for table in tables]
    declared = f"[columns]\nx0 = {{center = 25, scale = 1, missing = {known}}}\n"
    (folder / "schema.toml").write_text(declared)
    command = [sys.executable, "-m", "byzmd", "master", *flags.split(), "--out", "run"]
    command += ["--workers", str(len(tables)), "--listen", "127.0.0.1:0", "--wait", "30"]
    master = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    address = next(line.split()[2] for line in master.stderr if line.startswith("listening on"))
    own = NETWORK.split() if NETWORK in flags else []
    workers = [
        subprocess.Popen(
            [
                sys.executable,
                __file__,
                "worker",
                f"{size}.npz",
                address,
                "--data",
                f"{size}.csv",
                *own,
            ],
            cwd=folder,
            stderr=subprocess.DEVNULL,
        )
        for size in map(len, tables)
    ]
    while master.poll() is None and any(worker.poll() is None for worker in workers):
        master.stderr.readline()
    for process in master, *workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3 * (master.returncode == 0))
        process.terminate(), process.wait()


def main(chosen):
    rng = np.random.default_rng(2)  # No attack may start from the draws that made the rows.
    truth, tables = rng.normal(0, 0.5, COLUMNS), []
    for size in SIZES:
        x = rng.standard_normal((size, COLUMNS)).round(4)
        tables.append(np.c_[x, rng.random(size) < chance(x @ truth)])
    print("For each site: rows rebuilt (the nearest guess to a row; to as many strangers)")
    for name in chosen or JOBS:
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["PICKED"] = "1" * (name == "own-weights")
            train(JOBS[name], folder := Path(temporary), tables)
            center, scale = np.zeros(COLUMNS), np.ones(COLUMNS)
            if (path := folder / "run" / "schema.json").exists():
                columns = sorted(json.loads(path.read_text())["columns"], key=lambda c: c["name"])
                center, scale = np.array([[one["center"], one["scale"]] for one in columns]).T
            print(name)
            for table in tables:
                job = dict(np.load(folder / f"{len(table)}.npz"))
                cells, shown = (
                    [] if len(job["said"]) else ["refused"],
                    slice(name == "schema", None),
                )
                rows, strangers = table[:, :-1], rng.standard_normal((len(table), COLUMNS))
                for attack, guessed in guesses(job).items() if not cells else ():
                    guessed = (guessed * scale + center)[:, shown]
                    own, other = (nearest(one[:, shown], guessed) for one in (rows, strangers))
                    cells.append(
                        f"{attack} {np.sum(own < REBUILT)} ({own.min():.2f}; {other.min():.2f})"
                    )
                print(f"  {len(table):>5} rows: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        tapped_worker(*sys.argv[2:]) if sys.argv[1:2] == ["worker"] else main(sys.argv[1:])
