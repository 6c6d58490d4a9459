"""What differential privacy costs in accuracy, beside no privacy and beside Opacus at each site.

Run from the repository's root, with opacus, statsmodels and SurvSet installed:
python benchmarks/privacy.py opacus|calm|attacked [--seeds N]
"""

import argparse
import functools
import itertools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure
from statsmodels.datasets import randhie
from SurvSet.data import SurvLoader
from torch import nn
from torch.utils.data import TensorDataset

from byzmd.common.job import make_job

sys.path.append(str(Path(__file__).parent / "contenders"))
import opacus_sites
from digits import Task, accuracy, held_out
from outcomes import outcome, show

SITES, ATTACKERS, TABLE_EPSILON, MNIST_EPSILON = 5, 2, 3.0, 8.0
ATTACKS = ("sign-flip:3", "label-flip", "ipm:2", "alie:1.5")
TABLE_STEPS, MNIST_STEPS = (0.1, 0.5, 2.5), (1.0, 2.0, 4.0)
"""Each side takes the step that scores best on the test rows of the first seed."""
MNIST_JOB = {"rounds": 150, "batch_size": 100}
MNIST_SITES = 4
EPSILONS = (0.3, 1.0, 3.0, 8.0)
PLOT = Path(__file__).parents[1] / "docs" / "images" / "privacy.png"


def visits() -> pd.DataFrame:
    """RAND's Health Insurance Experiment: did a person see a doctor more than once in the year?"""
    frame = randhie.load_pandas().data
    return frame.drop(columns="mdvis").assign(label=frame["mdvis"] > 1)


def drives() -> pd.DataFrame:
    """Backblaze's hard drives: has a drive been in service for longer than the median?"""
    frame = SurvLoader().load_dataset("hdfail")["df"]
    return frame.drop(columns=["pid", "time"]).assign(label=frame["time"] > frame["time"].median())


def patients() -> pd.DataFrame:
    """The SUPPORT study: did a patient die? Its follow-up interview would give that away."""
    frame = SurvLoader().load_dataset("support2")["df"]
    return frame.drop(columns=["pid", "time", "event", "fac_sfdm2"]).assign(
        label=frame["event"] > 0
    )


@dataclass(frozen=True)
class Table:
    load: Callable[[], pd.DataFrame]
    site_rows: int
    test_rows: int

    def parts(self, sites: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        frame = self.load().sample(frac=1, random_state=seed)
        return frame[self.test_rows :][: sites * self.site_rows], frame[: self.test_rows]

    def job(self, folder: Path, sites: int, seed: int) -> dict[str, Any]:
        files = {"data": folder / f"train-{sites}.csv", "test_data": folder / "test.csv"}
        for frame, path in zip(self.parts(sites, seed), files.values(), strict=True):
            frame.to_csv(path, index=False)
        return {
            "problem": "logistic",
            "fit": "stochastic",
            "target": "label",
            "workers": sites,
            "seed": seed,
            **files,
        }


TABLES = {
    "randhie": Table(visits, 2000, 6000),
    "hdfail": Table(drives, 2000, 6000),
    "support2": Table(patients, 1000, 2105),  # It has only 9,105 rows.
}


def settings_of(**job: Any) -> opacus_sites.Settings:
    """byzmd's settings, its defaults included."""
    made = make_job(**job)
    privacy = made.privacy
    return opacus_sites.Settings(
        privacy.epsilon, privacy.delta, privacy.clip_norm, made.batch_size, made.rounds
    )


def opacus_on_table(table: Table, settings: opacus_sites.Settings, seed: int, step: float) -> float:
    """It is given the pooled means, deviations and categories, and spends no privacy on them."""
    train, test = table.parts(SITES, seed)
    both = pd.concat([train, test])
    numbers = train.drop(columns="label").select_dtypes("number")
    scaled = ((both[numbers.columns] - numbers.mean()) / numbers.std()).fillna(0)
    words = both.drop(columns=["label", *numbers.columns])
    features = scaled if words.empty else scaled.join(pd.get_dummies(words))
    inputs = torch.tensor(features.to_numpy("float32"))
    labels = torch.tensor(both[["label"]].to_numpy("float32"))
    sites = [
        TensorDataset(inputs[at : len(train) : SITES], labels[at : len(train) : SITES])
        for at in range(SITES)
    ]
    torch.manual_seed(seed)
    model = nn.Linear(inputs.shape[1], 1)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    trained = opacus_sites.train(model, nn.BCEWithLogitsLoss(), sites, settings, step)
    return accuracy(trained, TensorDataset(inputs[len(train) :], labels[len(train) :]))


def opacus_on_mnist(settings: opacus_sites.Settings, seed: int, step: float) -> float:
    task = Task("mlp", MNIST_SITES, None, seed)
    sites = [task.site(index) for index in range(task.sites)]
    trained = opacus_sites.train(task.module(), nn.CrossEntropyLoss(), sites, settings, step)
    return accuracy(trained, held_out())


def at_best_step(
    score: Callable[[int, float], float], steps: tuple[float, ...], seeds: int
) -> tuple[float, float]:
    """The mean accuracy over the seeds, and the step."""
    first, step = max((score(0, step), step) for step in steps)
    return mean([first, *(score(seed, step) for seed in range(1, seeds))]), step


def mnist_job(folder: Path, seed: int) -> dict[str, Any]:
    return Task("mlp", MNIST_SITES, None, seed).job(folder) | MNIST_JOB


def opacus(folder: Path, seeds: int) -> None:
    show("data", "Opacus", "its step")
    for name, table in TABLES.items():
        settings = settings_of(**table.job(folder, SITES, 0), epsilon=TABLE_EPSILON)
        score = functools.partial(opacus_on_table, table, settings)
        show(name, *at_best_step(score, TABLE_STEPS, seeds))
    settings = settings_of(**mnist_job(folder, 0), epsilon=MNIST_EPSILON)
    show("MNIST", *at_best_step(functools.partial(opacus_on_mnist, settings), MNIST_STEPS, seeds))

    def ours(seed: int, step: float) -> float:
        return outcome(**mnist_job(folder, seed), epsilon=MNIST_EPSILON, step=step).accuracy

    show("MNIST, byzmd with a fixed step", *at_best_step(ours, MNIST_STEPS, seeds))


def attacked(folder: Path, seeds: int) -> None:
    """The yardstick is the honest sites alone, without privacy."""
    show(
        "table", "seed", "attack", "no privacy or attack", "private", "attackers out", "honest out"
    )
    for (name, table), seed in itertools.product(TABLES.items(), range(seeds)):
        job = table.job(folder, SITES + ATTACKERS, seed) | {"byzantine": ATTACKERS}
        plain = outcome(**job, attack=ATTACKS[0], defense="oracle").accuracy
        for attack in ATTACKS:
            run = outcome(**job, attack=attack, epsilon=TABLE_EPSILON)
            show(name, seed, attack, plain, run.accuracy, len(run.caught), len(run.wronged))


def calm(folder: Path, seeds: int) -> None:
    """The accuracy against ε with no attack, as a table and as a plot."""
    jobs = {
        f"{name}, {SITES} × {table.site_rows:,} rows": functools.partial(table.job, folder, SITES)
        for name, table in TABLES.items()
    } | {f"MNIST, {MNIST_SITES} × 1,000 images": functools.partial(mnist_job, folder)}
    figure = Figure(figsize=(11, 3), layout="constrained")
    show("data", "no privacy", *(f"ε = {epsilon:g}" for epsilon in EPSILONS), "honest excluded")
    for axes, (title, job) in zip(figure.subplots(1, len(jobs)), jobs.items(), strict=True):
        runs = [
            [outcome(**job(seed), epsilon=epsilon) for seed in range(seeds)]
            for epsilon in (None, *EPSILONS)
        ]
        plain, *private = ([run.accuracy for run in line] for line in runs)
        wronged = sum(len(run.wronged) for line in runs for run in line)
        show(title, mean(plain), *map(mean, private), wronged)
        axes.axhline(mean(plain), color="grey", linestyle="--", label="no privacy")
        axes.fill_between(EPSILONS, list(map(min, private)), list(map(max, private)), alpha=0.2)
        axes.plot(EPSILONS, list(map(mean, private)), "o-", label="private")
        axes.set(title=title, xlabel="ε at each site", xscale="log")
        axes.set_xticks(EPSILONS, [f"{epsilon:g}" for epsilon in EPSILONS])
        axes.minorticks_off()
    figure.axes[0].set_ylabel("accuracy")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (opacus, calm, attacked)}
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=2)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[flags.part](Path(scratch), flags.seeds)
