"""The table to publish: each coefficient in the user's units, and the sites that it rests on."""

import math
from itertools import compress, product
from statistics import NormalDist

import numpy as np

from byzmd.common import Array, Mask, Record
from byzmd.common.exact.jury import Pool, capped_variances
from byzmd.common.exact.newton import Estimate
from byzmd.common.exact.shares import VAGUE, estimates, others
from byzmd.common.exact.sums import damped
from byzmd.common.exact.terms import class_contrasts, terms
from byzmd.common.tables.schema import Schema

FAR = 2.0
"""Standard errors by which an estimate would move without a site that it rests on."""
DOUBT = 0.05
"""Of a logistic estimate's move without a site: what one Newton step may have missed of it."""
NOISIEST = 100.0
"""A site's residual variance widens the intervals up to so many times the (f + 1)-th largest."""
MOST_BY_SITE = 40
"""With more sites the table has no estimates by site."""
SEPARATED = "separation leaves it no finite estimate"


def coefficients(schema: Schema, estimate: Estimate) -> list[Record]:
    weights, pool = estimate.at.weights, estimate.at
    found, scaled = terms(schema, pool.gram(pool.factors))
    lines, offsets = _in_own_units(schema, scaled)
    total, now = pool.objective(pool, estimate.penalty), lines @ weights + offsets
    solved = np.linalg.solve(damped(total.hessian), lines.T)
    values, variances = now - total.gradient @ solved, np.einsum("cj,jc->c", lines, solved)
    # A sandwich, since --weighting can give rows other weights than their information has.
    middle = total.hessian + pool.sums.total(pool.factors * (pool.emphases - 1)).hessian
    freedom, noise, noise_without = _residuals(schema, pool, int(lines.any(axis=1).sum()))
    errors = np.sqrt(noise * np.abs(np.einsum("jc,jc->c", solved, middle @ solved)))
    reaches = _quantile(freedom) * errors

    rest = others(pool.sums.scaled(pool.factors)).penalized(weights, estimate.penalty)
    moves, wider = estimates(rest, lines, prior=0)
    moves += now - values
    growth = np.sqrt(np.abs(wider) * noise_without[:, None] / np.maximum(noise * variances, 1e-300))
    least = np.sign(values) * (values + moves) - DOUBT * bool(schema.classes) * np.abs(moves)
    fades = (np.abs(values) > reaches) & (least <= reaches * growth)
    rests = (fades | (np.abs(moves) > FAR * errors) | (growth > 1e3)) & (pool.shares > 0)[:, None]

    table, by_site = [], _by_site(pool, lines, now, noise)
    separated = _are_separated(estimate.separated, lines, total.hessian, variances)
    for at, (label, term) in enumerate(product(class_contrasts(schema)[0], found)):
        note = term.note or (SEPARATED if separated[at] else None)
        value, error, reach = float(values[at]), float(errors[at]), float(reaches[at])
        row: Record = {"name": term.name, "estimate": None if note else value}
        row |= dict.fromkeys(("se", "low", "high", "p")) | {"rests_on": [], "sites": {}}
        if not note:
            row |= {"se": error, "low": value - reach, "high": value + reach}
            row["p"] = _two_sided(value / error, freedom) if error else 0.0
            row["rests_on"] = list(compress(pool.names, rests[:, at]))
            row["sites"] = {} if term is found[0] else by_site[at]
        table.append(row | {"class": label or None, "reference": term.reference, "note": note})
    return table[schema.problem == "cox" :]  # It has no intercept.


def _in_own_units(schema: Schema, scaled: Array) -> tuple[Array, Array]:
    """The lines in one matrix, and what is added to each."""
    assert schema.target is not None
    lines, numbers = scaled * schema.target.scale, slice(1, 1 + len(schema.numbers))
    lines[:, numbers] /= np.array([column.scale or 1 for column in schema.numbers])[:, None]
    lines[:, 0] -= np.array([column.center for column in schema.numbers]) @ lines[:, numbers]
    offsets = np.zeros(lines.shape[:2])
    offsets[:, 0] = schema.target.center
    return lines.reshape(offsets.size, -1), offsets.ravel()


def _residuals(schema: Schema, pool: Pool, fitted: int) -> tuple[float, float, Array]:
    """The degrees of freedom, the residual variance, and that variance without each site."""
    if schema.classes:
        return math.inf, 1.0, np.ones(len(pool.names))
    rows, own = pool.shares * pool.caps * pool.rows, np.abs(2 * pool.sums.loss / pool.rows)
    squares = rows * capped_variances(own, pool.tolerance, NOISIEST)
    freedom = max(rows.sum() - fitted, 1)
    without = (squares.sum() - squares) / np.maximum(freedom - rows, 1)
    return freedom, squares.sum() / freedom, without


def _by_site(pool: Pool, lines: Array, now: Array, noise: float) -> list[dict[str, list[float]]]:
    """Each site's own estimate and standard error, one Newton step from the pooled weights."""
    if len(pool.names) > MOST_BY_SITE:
        return [{} for _ in lines]
    moves, variances = estimates(pool.slopes, lines)
    # Where the prior has a say, the site alone cannot estimate the coefficient.
    known = variances < 0.1 * np.square(lines).sum(1) / VAGUE
    pairs = np.stack([now + moves, np.sqrt(noise * variances)]).T.tolist()
    sites = (zip(pool.names, own, strict=True) for own in pairs)
    return [dict(compress(own, mask)) for own, mask in zip(sites, known.T, strict=True)]


def _are_separated(flat: Array | None, lines: Array, hessian: Array, variances: Array) -> Mask:
    """The coefficients whose variance comes mostly from the `flat` directions."""
    if flat is None:
        return np.zeros(len(lines), bool)
    along = lines @ flat
    solved = np.linalg.solve(flat.T @ damped(hessian) @ flat, along.T)
    return np.asarray(np.einsum("cj,jc->c", along, solved) > variances / 2)


def _quantile(freedom: float) -> float:
    """Student's 97.5%, by Fisher's expansion."""
    z = NormalDist().inv_cdf(0.975)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _two_sided(t: float, freedom: float) -> float:
    """Student's p, by Hill's transformation to a normal deviate (1970)."""
    if freedom < math.inf:
        y, b = (freedom - 0.5) * math.log1p(t * t / freedom), 48 * (freedom - 0.5) ** 2
        further = (((4 * y + 33) * y + 240) * y + 855) / (10 * (b + 0.8 * y * y + 100))
        t = math.sqrt(y) * (1 + (y + 3 - further) / b)
    return math.erfc(abs(t) / math.sqrt(2))
