"""The coefficients that users read, as linear functions of a model's weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from byzmd.common import Array
from byzmd.common.tables.schema import Schema

INTERCEPT, EMPTY = "intercept", "(empty)"
COLLINEAR = 1e-9
"""A term of which the earlier ones leave less than this part unexplained has no coefficient."""


class Term(NamedTuple):
    name: str
    reference: str | None = None
    note: str | None = None
    """Why it has no coefficient."""


def terms(schema: Schema, hessian: Array) -> tuple[list[Term], Array]:
    """The terms, and for each class and term a line that gives its coefficient from the weights.

    The `hessian` is that at zero weights. As in R, a term that the earlier ones determine is left
    out, and they take over its effect. Its line is zero. Numbers are still in their scaled units.
    """
    gram = hessian[: schema.width, : schema.width]
    found, features = map(list, zip(*_features(schema, gram), strict=True))
    basis = np.column_stack(features)
    products = basis.T @ gram @ basis
    kept: list[int] = []
    within = " within a site" * (schema.problem == "cox")
    sizes, unexplained = products.diagonal(), products.copy()
    for at, term in enumerate(found):
        if unexplained[at, at] > COLLINEAR * max(sizes[at], COLLINEAR * sizes[0]):
            kept.append(at)
            unexplained -= np.outer(unexplained[at], unexplained[at]) / unexplained[at, at]
            continue
        parts = np.linalg.solve(products[np.ix_(kept, kept)], products[kept, at]) ** 2 * sizes[kept]
        causes = [found[k].name for k in np.compress(parts > 1e-6 * sizes[at], kept) if k]
        note = f"collinear with {', '.join(causes)}" if causes else "it does not vary" + within
        found[at] = term._replace(note=note if sizes[at] else "no row in the fit has it")
    lines = np.zeros(basis.T.shape)
    lines[kept] = np.linalg.solve(products[np.ix_(kept, kept)], basis.T[kept] @ gram)
    return found, np.kron(class_contrasts(schema)[1], lines).reshape(-1, len(found), len(hessian))


def class_contrasts(schema: Schema) -> tuple[list[str], Array]:
    """The classes but the reference, and each one's log-odds against it from the outputs."""
    if not (schema.target and (classes := schema.classes)):
        return [""], np.ones((1, 1))
    base = classes.index(schema.target.reference or classes[0])
    scores = np.eye(len(classes))[:, -schema.outputs :]
    return [*classes[:base], *classes[base + 1 :]], np.delete(scores - scores[base], base, axis=0)


def _features(schema: Schema, gram: Array) -> Iterator[tuple[Term, Array]]:
    """Each term, with the weights whose score is its value in a row."""
    features = iter(np.eye(schema.width))
    intercept = np.eye(schema.width)[-1]
    yield Term(INTERCEPT), intercept
    for column in schema.numbers:
        yield Term(column.name), next(features) * (column.scale > 0)
    for column in schema.texts:
        levels = {name: next(features) / column.height for name in column.categories or ()}
        empty = intercept - sum(levels.values())
        if empty @ gram[-1] > COLLINEAR * gram[-1, -1]:
            levels[EMPTY] = empty
        # A reference that no row has gives way to the first that one has.
        held = [name for name, feature in levels.items() if feature @ gram[-1] > 0]
        del levels[reference := column.reference if column.reference in held else held[0]]
        yield from ((Term(f"{column.name}={name}", reference), x) for name, x in levels.items())
