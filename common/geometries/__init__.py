"""The registry of geometries."""

from collections.abc import Callable

from byzmd.common import WHOLE, Columns, specs
from byzmd.common.geometries.adaptive import AdaGrad, Adam
from byzmd.common.geometries.base import Ball, Box, EuclideanSimplex, Geometry
from byzmd.common.geometries.entropic import L1Ball, Simplex

GEOMETRIES: dict[str, Callable[..., Geometry]] = {
    "auto": Geometry,  # Unless the problem names another.
    "euclidean": Geometry,
    "ball": Ball,
    "box": Box,
    "l1-ball": L1Ball,
    "simplex": Simplex,
    "simplex-euclidean": EuclideanSimplex,
    "adagrad": AdaGrad,
    "adam": Adam,
}


def make_geometry(spec: str, dim: int, columns: Columns = WHOLE) -> Geometry:
    """The geometry that `NAME[:NUMBER...]` names, in `dim` dimensions."""
    geometry = specs.build("geometry", spec, GEOMETRIES, dim)
    geometry.columns = columns
    return geometry
