"""A paper's first table: each column overall, by the target and by site."""

from collections.abc import Iterator, Mapping

import numpy as np

from byzmd.common import Record
from byzmd.common.job import Job
from byzmd.common.queries.cohort import ALL, Cells, Cohort
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.checks.units import Claims
from byzmd.common.tables.names import in_order, key, label_key, quote
from byzmd.common.tables.schema.declared import Declared, read_declared
from byzmd.master.studies.agree import find_columns
from byzmd.master.studies.base import Study, ask
from byzmd.master.studies.comparison import AS_REPORTED, weigh

Weighed = list[tuple[Cells, float]]
QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}
LEAST_SPREAD = 0.3
"""Of a share. With it, no share lies so far from another that its site is left out."""


def describe(job: Job, findings: list[Finding]) -> Study[Record]:
    declared, table = read_declared(job), []
    assert isinstance(declared, Declared), "a run's schema is for a problem, and was refused"
    kinds = yield from find_columns(job, declared, findings)
    replies = yield from ask(Cohort(is_text=kinds))
    described = {site: one.columns for site, one in replies.items() if one.columns}
    for name, is_text in kinds.items():
        sites = {site: own[name] for site, own in described.items() if ALL in own.get(name, ())}
        rows, remarks = _column(sites, job.table_tolerance, is_text) if sites else ([], {})
        table += [{"column": name} | row for row in rows]
        if key(f"column:{name}") != key(job.partition):
            findings += [Finding.about(site, name, remark) for site, remark in remarks.items()]
    return {"target": job.target, "sites": list(described), "table": table}


def _column(
    sites: Mapping[str, dict[str, Cells]], tolerance: int, is_text: bool
) -> tuple[list[Record], dict[str, str]]:
    """Its rows of the table, and the remarks on the sites."""
    whole = {site: own[ALL] for site, own in sites.items()}
    for site, own in sites.items():
        whole[site].points = [point for cells in own.values() for point in cells.points]
    has_levels = is_text or 2 * sum(bool(one.levels) for one in whole.values()) > len(whole)
    levels = _names(name for one in whole.values() for name in one.levels if has_levels)
    views, remarks = [], {}
    for group in (ALL, *_names(name for own in sites.values() for name in own if name != ALL)):
        some = {s: x for s, own in sites.items() for n, x in own.items() if key(n) == key(group)}
        rows = {site: one.count + one.missing for site, one in some.items()}
        parts, remarks[group] = weigh(rows, _claims(some, levels), tolerance)
        views.append((group, ALL, [(some[site], parts[site]) for site in some], len(sites)))
    if any(part < 1 for _, part in views[0][2]):
        views.append((ALL, AS_REPORTED, [(one, 1.0) for one in whole.values()], len(sites)))
    views += [(ALL, site, [(one, 1.0)], 1) for site, one in whole.items()]
    table = []
    for group, site, cells, asked in views:
        table += [{"group": group, "site": site} | row for row in _pooled(cells, asked, levels)]
    return table, remarks[ALL]


def _names(spellings: Iterator[str]) -> tuple[str, ...]:
    return in_order({label_key(name): name for name in sorted(spellings, reverse=True)}.values())


def _claims(sites: Mapping[str, Cells], levels: tuple[str, ...]) -> dict[str, Claims]:
    claims: dict[str, Claims] = {}
    for level in levels:
        shares = {s: x.ends(level).mean() / (x.count or 1) for s, x in sites.items() if x.levels}
        spreads = {site: (x, max((x - x * x) ** 0.5, LEAST_SPREAD)) for site, x in shares.items()}
        claims[f"share of {quote(level)}"] = spreads
    return claims or {"mean": {site: one.moments for site, one in sites.items() if one.moments}}


def _pooled(cells: Weighed, sites: int, levels: tuple[str, ...]) -> Iterator[Record]:
    """A row for the column, and one for each level."""
    count, missing = np.sum([[part * x.count, part * x.missing] for x, part in cells], 0).tolist()
    given = sum(bool(one.levels if levels else one.moments or not one.count) for one, _ in cells)
    first = {"level": None, "count": round(count), "missing": round(missing)}
    measured = [(one, one.count * part) for one, part in cells if one.moments and one.count * part]
    measures = _measures(measured) if measured and not levels else {}
    yield first | {"withheld": sites - given} | measures
    for level in levels:
        low, high = map(round, np.sum([part * one.ends(level) for one, part in cells], 0))
        ends = {"count": low if low == high else None, "at_least": low, "at_most": high}
        share = 50 * (low + high) / count if count and (low or not high) else None
        yield {"level": level} | ends | {"percent": share}


def _measures(measured: Weighed) -> Record:
    means, spreads, weights = np.array([(*(one.moments or ()), x) for one, x in measured]).T
    mean = np.average(means, weights=weights)
    variance = weights @ (spreads**2 + (means - mean) ** 2) / max(weights.sum() - 1, 1)
    points = []
    for one, weight in measured:
        own = np.array([point for point in one.points if point[1]] or [(mean, 1)], float)
        points += (own * [1, weight / own[:, 1].sum()]).tolist()
    values, rows = np.array(sorted(points)).T
    # A point stands at the ranks of all its rows, so that a common value is not blurred.
    ranks = np.c_[rows.cumsum() - rows, rows.cumsum() - np.minimum(rows, 1)].ravel()
    found = {n: np.interp(x * ranks[-1], ranks, values.repeat(2)) for n, x in QUARTILES.items()}
    return {name: float(x) for name, x in ({"mean": mean, "sd": variance**0.5} | found).items()}
