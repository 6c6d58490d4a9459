"""The ways to deal rows out to workers."""

import numpy as np

from byzmd.common import Array, InputError, Rng, specs

_LEAST_ROWS = 2
"""What a skewed deal leaves every worker, so that it can hold one row out."""


def parse_partition(spec: str) -> tuple[str, str]:
    """The name and the argument of a valid `--partition`."""
    name, _, argument = (part.strip() for part in spec.partition(":"))
    name = name.lower()
    forms = {"iid": "", "shared": "", "dirichlet": ":ALPHA", "column": ":NAME"}
    if name not in forms:
        raise specs.unknown("partition", name, forms)
    if bool(argument) != bool(forms[name]):
        raise InputError(f"--partition {spec!r} is written {name}{forms[name]}")
    if name == "dirichlet" and not 1e-6 <= specs.number(argument, "--partition") <= 1e9:
        raise InputError(f"--partition {spec!r}: ALPHA is from 1e-6 to 1e9")
    return name, argument


def dirichlet(classes: Array, alpha: float, workers: int, rng: Rng) -> list[Array]:
    """Split each class among the workers in shares drawn from Dirichlet(alpha)."""
    owners = np.empty(len(classes), np.intp)
    for rows in _groups(classes):
        ends = np.rint(np.cumsum(rng.dirichlet(np.full(workers, alpha))) * len(rows))
        owners[rng.permutation(rows)] = np.searchsorted(ends, np.arange(len(rows)), side="right")
    shards = [np.flatnonzero(owners == worker) for worker in range(workers)]
    for worker in range(workers):
        while len(shards[worker]) < min(_LEAST_ROWS, len(classes) // workers):
            richest = int(np.argmax([len(shard) for shard in shards]))
            gift = rng.integers(len(shards[richest]))
            shards[worker] = np.append(shards[worker], shards[richest][gift])
            shards[richest] = np.delete(shards[richest], gift)
    return shards


def by_value(values: Array, workers: int, rng: Rng) -> list[Array]:
    """Keep each value's rows on one worker; with too few values, split the commonest."""
    groups = _groups(values)
    if len(groups) <= workers:
        shares = np.ones(len(groups), int)
        sizes = np.array([len(rows) for rows in groups])
        for _ in range(workers - len(groups)):
            shares[np.argmax(sizes / shares)] += 1
        pairs = zip(groups, shares, strict=True)
        return [part for rows, n in pairs for part in np.array_split(rng.permutation(rows), n)]
    hands, loads = np.empty(len(values), int), np.zeros(workers, int)
    for rows in sorted(groups, key=len, reverse=True):
        hands[rows] = lightest = loads.argmin()
        loads[lightest] += len(rows)
    return _groups(hands)


def held_count(rows: int, fraction: float) -> int:
    return min(round(fraction * rows), rows - 1)


def hold_out(rows: Array, fraction: float, rng: Rng) -> tuple[Array, Array]:
    """The rows to train on, at least one, and the rows held out."""
    count = held_count(len(rows), fraction)
    shuffled = rng.permutation(rows)
    return np.sort(shuffled[count:]), np.sort(shuffled[:count])


def _groups(values: Array) -> list[Array]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
