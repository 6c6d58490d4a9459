"""What every problem on rows shares: batches, metrics and constraints."""

from abc import abstractmethod
from typing import Self

from byzmd.common import Array, Rng
from byzmd.common.brief import ProblemSettings
from byzmd.common.geometries.base import Geometry
from byzmd.common.problems.base import Problem
from byzmd.common.problems.blur import Plain
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Extent, Schema
from byzmd.common.tables.schema.constraints import parse_constraints

Bounds = tuple[float | None, float]


class SampledProblem(Problem):
    """Batches are drawn from `train` with replacement; metrics are measured on `held`."""

    def __init__(
        self, settings: ProblemSettings, schema: Schema, train: Rows | None, held: Rows | None
    ) -> None:
        self._settings, self.schema = settings, schema
        self._train, self.held = train, held
        self._width = schema.width
        self._limits = parse_constraints(settings)
        self._flipped = False
        self.means = Plain(settings.batch_size)
        """A site with floors puts its `Blur` here."""
        if train is not None:
            self.rows = len(train)
        if self._limits:  # These optional members tell the rest that there are constraints.
            self.constraints = self._constraints
            self.constraint_values = self._constraint_values
            self.constraint_names = [limit.text for limit in self._limits]

    def evaluate(self, weights: Array) -> dict[str, float]:
        return self._metrics(weights, rows) if (rows := self._measurable) else {}

    holdout_metrics = evaluate

    @property
    def _measurable(self) -> Rows | None:
        return self.held if len(self.held or ()) >= self.means.least_rows else None

    def on(self, train: Rows | None, held: Rows | None, flipped: bool = False) -> Self:
        """The same problem, under the same floors, on other rows."""
        twin = type(self)(self._settings, self.schema, train, held)
        twin._flipped, twin.means = flipped, self.means
        return twin

    def flip_labels(self) -> Self:
        return self.on(self._train, self.held, flipped=True)

    def theory_constants(
        self, geometry: Geometry, samples: int, failure_probability: float
    ) -> tuple[float | None, float | None]:
        """Bounds that hold for every row, so `samples` and the probability play no part."""
        extent = self.schema.extent
        if extent is None or self._limits:
            return None, None
        longest = extent.l2 if geometry.norm == "l2" else extent.max
        gradient, curvature = self._bounds(geometry, longest, extent)
        return None if gradient is None else 2 * gradient, curvature + self._settings.ridge

    def _batch(self, rng: Rng, among: Array | None = None) -> Rows:
        assert self._train is not None, "the copy for the metrics has no rows to sample"
        picks = self.means.draw(self.rows if among is None else len(among), rng)
        return self._train[picks if among is None else among[picks]]

    def _constraint_values(self, weights: Array) -> Array | None:
        """Each constraint's excess over its limit on the held rows; NaN where none count."""
        return self._excess(weights, self.held) if self.held else None

    @abstractmethod
    def _constraints(self, weights: Array, rng: Rng) -> tuple[Array, Array]: ...

    @abstractmethod
    def _excess(self, weights: Array, rows: Rows) -> Array: ...

    @abstractmethod
    def _metrics(self, weights: Array, rows: Rows) -> dict[str, float]: ...

    @abstractmethod
    def _bounds(self, geometry: Geometry, longest: float, extent: Extent) -> Bounds:
        """The most that a row's gradient and its curvature can be, given the longest features."""
