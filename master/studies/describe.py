"""A paper's first table: each column overall, by the target and by site. See docs/study.md."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.job import Job
from byzmd.common.queries.cohort import ALL, Cells, Cohort
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.names import in_order, key, label_key, quote
from byzmd.common.tables.schema.declared import Declared, read_declared
from byzmd.master.studies.agree import find_columns
from byzmd.master.studies.base import Study, ask
from byzmd.master.studies.sites import AS_REPORTED, counting, gaps_and_spread

Row = dict[str, Any]
APART, CHANCE = 1.0, 3.0
"""A site is marked if a mean or a share is so many usual spreads and standard errors out."""
QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}


def describe(job: Job, findings: list[Finding]) -> Study[dict[str, Any]]:
    declared = read_declared(job)
    assert isinstance(declared, Declared), "a run's schema is for a problem, and was refused"
    kinds = yield from find_columns(job, declared, findings)
    numbers, texts = (tuple(n for n in kinds if kinds[n] == is_text) for is_text in (False, True))
    replies = yield from ask(Cohort(numbers=numbers, texts=texts))
    table: list[Row] = []
    for name in kinds if any(one.columns for one in replies.values()) else ():
        sites = {site: one.columns.get(name, {}) for site, one in replies.items()}
        sites = {site: own for site, own in sites.items() if ALL in own}
        for row in _column(sites, job.table_tolerance, kinds[name]):
            table.append({"column": name} | row)
        if key(f"column:{name}") != key(job.partition):
            whole = {site: own[ALL] for site, own in sites.items()}
            findings += [
                Finding(site, name, f"{site}: column {quote(name)} {remark}")
                for site, remark in _remarks(whole, job.table_tolerance).items()
            ]
    return {
        "target": job.target,
        "sites": [s for s in replies if replies[s].columns],
        "table": table,
    }


def _column(sites: Mapping[str, dict[str, Cells]], tolerance: int, is_text: bool) -> Iterator[Row]:
    for own in sites.values():
        own[ALL].points = [point for cells in own.values() for point in cells.points]
    whole = {site: own[ALL] for site, own in sites.items()}
    has_levels = is_text or 2 * sum(bool(one.levels) for one in whole.values()) > len(whole)
    levels = _names(name for one in whole.values() for name in one.levels) * has_levels
    for group in (ALL, *_names(name for own in sites.values() for name in own if name != ALL)):
        some = [x for own in sites.values() for n, x in own.items() if key(n) == key(group)]
        parts = _counting(some, tolerance)
        yield from _pooled(some, parts, levels, len(sites), group=group, site=ALL)
        if group == ALL and (parts < 1).any():
            yield from _pooled(some, parts**0, levels, len(sites), group=ALL, site=AS_REPORTED)
    for site, one in whole.items():
        yield from _pooled([one], np.ones(1), levels, 1, group=ALL, site=site)


def _names(spellings: Iterator[str]) -> tuple[str, ...]:
    return in_order({label_key(name): name for name in sorted(spellings, reverse=True)}.values())


def _counting(cells: list[Cells], tolerance: int) -> Array:
    """Levels need no test for distance: no share is far from another."""
    parts = counting(np.array([one.count + one.missing or 1 for one in cells], float), tolerance)
    if measured := [at for at, one in enumerate(cells) if one.moments]:
        moments = np.array([cells[at].moments for at in measured])
        is_level = all(cells[at].levels for at in measured)
        parts[measured] *= is_level or counting(np.ones(len(measured)), tolerance, moments)
    return parts


def _pooled(
    cells: list[Cells], parts: Array, levels: tuple[str, ...], sites: int, **place: str
) -> list[Row]:
    """A row for the column, and one for each level."""
    count, missing = (parts @ [[one.count, one.missing] for one in cells]).tolist()
    silent = sum(bool(one.count) and not (one.moments or one.levels) for one in cells)
    first = {"level": None, "count": round(count), "missing": round(missing)}
    rows = [place | first | {"withheld": sites - len(cells) + silent}]
    pairs = zip(cells, parts, strict=True)
    measured = [(one, one.count * part) for one, part in pairs if one.moments and one.count * part]
    if measured and not (levels and any(one.count and not one.moments for one in cells)):
        rows[0] |= _measures(measured)
    for level in levels:
        low, high = (parts @ [_ends(one, level) for one in cells]).round().astype(int).tolist()
        ends = {"count": low if low == high else None, "at_least": low, "at_most": high}
        share = 50 * (low + high) / count if count and (low or not high) else None
        rows.append(place | {"level": level} | ends | {"percent": share})
    return rows


def _ends(cells: Cells, level: str) -> Array:
    named = {label_key(name): ends for name, ends in cells.levels.items()}
    unnamed = 0, cells.count if cells.unnamed is None else cells.unnamed
    return np.minimum(named.get(label_key(level), unnamed), cells.count)


def _measures(measured: list[tuple[Cells, float]]) -> Row:
    weights = np.array([weight for _, weight in measured])
    means, spreads = np.array([one.moments for one, _ in measured]).T
    mean, total = np.average(means, weights=weights), weights.sum()
    variance = weights @ (spreads**2 + (means - mean) ** 2) / max(total - 1, 1)
    points = [
        (value, weight * rows / sum(rows for _, rows in one.points))
        for one, weight in measured
        for value, rows in one.points
        if rows
    ]
    figures = {"mean": float(mean), "sd": float(np.sqrt(variance))}
    return figures | (_quartiles(points) if points else {})


def _quartiles(points: list[tuple[float, float]]) -> Row:
    values, rows = np.array(sorted(points)).T
    # A point stands at the ranks of all its rows, so that a common value is not blurred.
    ranks = np.c_[rows.cumsum() - rows, rows.cumsum() - np.minimum(rows, 1)].ravel()
    found = np.interp(np.array([*QUARTILES.values()]) * ranks[-1], ranks, values.repeat(2))
    return dict(zip(QUARTILES, found.tolist(), strict=True))


def _remarks(sites: Mapping[str, Cells], tolerance: int) -> dict[str, str]:
    sites = {site: one for site, one in sites.items() if one.count}
    measures = {"mean": {site: one.moments for site, one in sites.items() if one.moments}}
    for level in _names(name for one in sites.values() for name in one.levels):
        shares = {s: _ends(one, level).mean() / one.count for s, one in sites.items() if one.levels}
        spreads = {site: (x, max(np.sqrt(x * (1 - x)), 0.3)) for site, x in shares.items()}
        measures[f"share of {quote(level)}"] = spreads
    remarks = {}
    for what, own in ((what, own) for what, own in reversed(measures.items()) if len(own) > 2):
        means, sizes = np.array(list(own.values())).T
        gaps, usual = gaps_and_spread(means, sizes, min(tolerance, (len(own) - 1) // 2))
        for site, mean, gap in zip(own, means, gaps, strict=True):
            if abs(gap) > usual * max(APART, CHANCE / np.sqrt(sites[site].count)):
                remarks[site] = f"stands apart: its {what} is {mean:.3g}, against {mean - gap:.3g}"
    for site, part in zip(sites, _counting(list(sites.values()), tolerance), strict=True):
        if part < 1:
            why = "has over five times any other's rows" if part else "lies far from the others'"
            remarks[site] = f"{why}, so counts {part:.0%} in the pooled figures"
    return remarks
