"""Batches from a Dataset or a DataLoader, drawn by the round's generator, as dropout is."""

import copy
import pickle
import random
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, sampler

from byzmd.common import InputError, Rng
from byzmd.common.problems.base import Shard

Data: TypeAlias = Dataset[Any] | DataLoader[Any]
Part: TypeAlias = tuple[Sequence[Any], int]
"""The indices of some samples, and the seed of their augmentation."""

PART = 8
"""Samples that share a seed, since seeding takes longer than loading a small one."""
SEEDS = 2**32
START_METHOD = "spawn"
"""gRPC does not survive a fork, which is DataLoader's default on Linux."""


def split(dataset: Dataset[Any], shard: Shard) -> Dataset[Any]:
    """This worker's even, random share of a dataset that all workers hold; for the master, all."""
    if isinstance(dataset, DataLoader | IterableDataset) or not isinstance(dataset, Sized):
        raise InputError(f"split takes a Dataset with a length, not a {type(dataset).__name__}")
    if len(dataset) < shard.count:
        raise InputError(f"{len(dataset)} samples are too few for {shard.count} workers")
    if shard.index is None:
        return dataset
    shuffled = np.random.default_rng(0).permutation(len(dataset))
    return Subset(dataset, shuffled[shard.index :: shard.count].tolist())


def make_batches(data: Data, batch_size: int) -> "Indexed | Stream":
    """A DataLoader keeps its own batch size."""
    loader = data if isinstance(data, DataLoader) else DataLoader(data, batch_size)
    if isinstance(loader.dataset, IterableDataset) or loader.batch_sampler is None:
        return Stream(loader)
    return Indexed(loader)


class Indexed:
    """Data with an index. A batch depends on the generator alone, not on the rounds before."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader, self.batch_size = loader, loader.batch_size
        self._all_alike = type(loader.sampler) in (sampler.SequentialSampler, sampler.RandomSampler)
        counted = loader.sampler if isinstance(loader.sampler, Sized) else loader.dataset
        self.rows = len(cast(Sized, loader.dataset if self._all_alike else counted))
        if self.rows == 0:
            raise InputError("the dataset is empty")
        # The next batch is not known before its round, so subprocesses cannot load ahead.
        # They share the work of one batch instead, and `_parts` is how they are told.
        self._parts: list[Part] = []
        self._fetcher = DataLoader(
            _Samples(loader.dataset),
            batch_size=None,
            sampler=self._parts,
            num_workers=loader.num_workers,
            collate_fn=list,
            timeout=loader.timeout,
            worker_init_fn=loader.worker_init_fn,
            multiprocessing_context=START_METHOD if loader.num_workers else None,
            persistent_workers=loader.num_workers > 0,
            generator=torch.Generator(),
        )

    def draw(self, rng: Rng) -> Any:
        if self.batch_size is None:
            batches = list(self.loader.batch_sampler or ())
            indices = batches[rng.integers(len(batches))]
        else:
            pool = range(self.rows) if self._all_alike else list(self.loader.sampler)
            places = rng.choice(len(pool), min(self.batch_size, len(pool)), replace=False)
            indices = [pool[place] for place in places]
        return self.loader.collate_fn(self._fetch(indices, rng))

    def sweep(self, rng: Rng) -> Iterator[Any]:
        """Every sample once."""
        batches = self.loader.batch_sampler
        if self.batch_size:
            batches = sampler.BatchSampler(self.loader.sampler, self.batch_size, drop_last=False)
        return (self.loader.collate_fn(self._fetch(indices, rng)) for indices in batches or ())

    def singles(self, rows: Sequence[int], rng: Rng) -> list[Any]:
        """Each of these rows of the dataset, collated as a batch of its own."""
        if not (self._all_alike and self.batch_size):
            raise InputError(
                "privacy draws its own rows from the whole dataset, so the DataLoader can have "
                "no sampler or batch_sampler; choose rows with torch.utils.data.Subset"
            )
        return [self.loader.collate_fn([sample]) for sample in self._fetch(rows, rng)]

    def _fetch(self, indices: Sequence[Any], rng: Rng) -> list[Any]:
        starts = range(0, len(indices), PART)
        self._parts[:] = [(indices[i : i + PART], int(rng.integers(SEEDS))) for i in starts]
        samples = [sample for part in _started(self._fetcher) for sample in part]
        reseed(int(rng.integers(SEEDS)))  # What follows is the same wherever they were loaded.
        return samples


class _Samples(Dataset[list[Any]]):
    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset

    def __getitem__(self, part: Part) -> list[Any]:
        reseed(part[1])
        return [self.dataset[index] for index in part[0]]


class Stream:
    """Data that can only be read in its own order, and starts again when it ends."""

    rows = 0

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader, self.batch_size = copy.copy(loader), loader.batch_size
        if loader.num_workers:
            self.loader.multiprocessing_context = START_METHOD
        self._rest: Iterator[Any] = iter(())

    def draw(self, rng: Rng) -> Any:
        if (batch := next(self._rest, None)) is None:
            self._rest = self.sweep(rng)
            if (batch := next(self._rest, None)) is None:
                raise InputError("the dataset is empty")
        return batch

    def sweep(self, rng: Rng) -> Iterator[Any]:
        return _started(self.loader)


def _started(loader: DataLoader[Any]) -> Iterator[Any]:
    try:
        return iter(loader)
    except (AttributeError, TypeError, pickle.PicklingError) as error:
        if "pickle" not in str(error) and "local object" not in str(error):
            raise
        raise InputError(
            f"DataLoader subprocesses are spawned, and cannot be sent this dataset ({error}); "
            "define its class and functions at the top of a file, or set num_workers=0"
        ) from None


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextmanager
def following(rng: Rng, device: torch.device) -> Iterator[None]:
    """Seed the global generators from `rng`. Those of the CPU are put back afterwards."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    seed = int(rng.integers(SEEDS))
    reseed(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
