"""The optional members of a problem. Only this file asks which of them a problem has."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from byzmd.common import Array, InputError, Rng
from byzmd.common.arrays import Shapes, valid_rows
from byzmd.common.problems.base import Problem
from byzmd.common.scores.base import Scorer


class CompleteProblem:
    """A problem with a default for each member that it lacks, and a check on what it returns."""

    def __init__(self, own: Problem) -> None:
        self.own: Any = own
        self.rows = int(getattr(own, "rows", None) or 0)
        """How many rows this worker samples from; 0 for a stream of fresh samples."""
        self.batch_size: int | None = getattr(own, "batch_size", None)
        """How many of them a gradient takes, if that is not the job's to say."""
        self.geometry: str = getattr(own, "geometry", "euclidean")
        """What `--geometry auto` stands for."""
        self.rows_held_out: int | None = getattr(own, "rows_held_out", None)
        """The rows behind `holdout_metrics`. A site's floors hold only if it says."""
        self.buffer_count = int(getattr(own, "buffer_count", 0))
        """How many statistics are measured and not trained, such as BatchNorm's."""
        self.weight_names: Sequence[str] | None = getattr(own, "weight_names", None)
        """A name for each weight, such as a portfolio's assets."""
        self.shapes: Shapes = getattr(own, "shapes", ())
        """Of the arrays that the weights are made of. A matrix has a row for each output."""
        self.has_holdout_metrics = hasattr(own, "holdout_metrics")
        self.scorer = one if isinstance(one := getattr(own, "scorer", None), Scorer) else None
        """Of a built-in problem whose `tally` of held-out rows can be pooled over sites."""

    def initial_weights(self) -> Array:
        weights = np.asarray(self.own.initial_weights())
        if weights.ndim != 1 or weights.size == 0 or weights.dtype not in (np.float32, np.float64):
            raise InputError(
                "initial_weights() should return a flat float32 or float64 array, "
                f"not {weights.dtype} of shape {weights.shape}"
            )
        if not valid_rows(weights[None])[0]:
            raise InputError("initial_weights() should be finite and within float32's range")
        return weights

    def gradient(self, weights: Array, rng: Rng) -> Array:
        gradient = np.asarray(self.own.gradient(weights, rng), weights.dtype)
        if gradient.shape != weights.shape:
            raise InputError(f"gradient() returned shape {gradient.shape}, not {weights.shape}")
        return gradient

    def row_gradients(self, weights: Array, rows: Array) -> Array:
        """For privacy: the gradient of each of these rows, which depends on no other row.

        A row that raises has a gradient of 0, or the error would show that it is there.
        """
        try:
            gradients = np.asarray(self.own.row_gradients(weights, rows))
        except InputError:  # About the problem, and not a row.
            raise
        except Exception as error:
            if rows.size > 1:
                return np.vstack([self.row_gradients(weights, one) for one in rows[:, None]])
            warnings.warn(f"a row adds nothing, since it raises {error!r}", stacklevel=1)
            return np.zeros((1, weights.size))
        if gradients.shape != (shape := (rows.size, weights.size)):
            raise InputError(f"row_gradients() returned shape {gradients.shape}, not {shape}")
        return gradients

    def check_privacy(self) -> None:
        """An InputError if privacy cannot cover all that this problem sends."""
        what = None
        if not (self.rows and hasattr(self.own, "row_gradients")):
            what = "a problem with `rows` and a `row_gradients` method"
        else:  # It may have its own words for why not.
            self.row_gradients(self.initial_weights(), np.zeros(1, np.intp))
            if self.buffer_count:
                what = "a problem without buffers, such as BatchNorm's statistics"
            elif hasattr(self.own, "constraints"):
                what = "a problem without constraints"
        if what:
            raise InputError(f"--epsilon needs {what}", shareable=f"--epsilon needs {what}")

    def evaluate(self, weights: Array) -> dict[str, float]:
        """The run's metrics; called on the copy made for the metrics."""
        return self._metrics("evaluate", weights)

    def holdout_metrics(self, weights: Array) -> dict[str, float]:
        """What a worker measures on rows that it held out, and reports."""
        return self._metrics("holdout_metrics", weights)

    def tally(self, weights: Array) -> Array:
        """Sums over the held-out rows, for the `scorer`; empty without one."""
        return self.optional("tally", weights) if self.scorer else np.zeros(0)

    def _metrics(self, method: str, weights: Array) -> dict[str, float]:
        metrics = self.optional(method, weights) if hasattr(self.own, method) else {}
        with InputError.guard(f"{method}() should return a dict of numbers, not {metrics!r}"):
            return {str(name): float(value) for name, value in dict(metrics).items()}

    @cached_property
    def constraint_names(self) -> list[str]:
        """A problem that gives no names is sampled once, to count its constraints."""
        if hasattr(self.own, "constraint_names"):
            return [str(name) for name in self.own.constraint_names]
        if not hasattr(self.own, "constraints"):
            return []
        values, _ = self.own.constraints(self.initial_weights(), np.random.default_rng(0))
        return [f"constraint {number + 1}" for number in range(np.size(values))]

    def constraints(self, weights: Array, rng: Rng) -> tuple[Array, Array]:
        """k sampled values to keep at or below 0, and their k × d Jacobian.

        NaN says that the batch gave no value.
        """
        values, jacobian = self.own.constraints(weights, rng)
        return np.array(values, np.float64, ndmin=1), np.atleast_2d(jacobian)

    def constraint_values(self, weights: Array) -> Array:
        """Each constraint's excess on the rows for the metrics; NaN where there are none."""
        shape, given = (len(self.constraint_names),), self.optional("constraint_values", weights)
        values = np.full(shape, np.nan) if given is None else np.array(given, np.float64, ndmin=1)
        if values.shape != shape:
            raise InputError(f"constraint_values() returned shape {values.shape}, not {shape}")
        return values

    def optional(self, method: str, *arguments: object) -> Any:
        """What the method returns; None if the problem lacks it."""
        with np.errstate(all="ignore"):
            return getattr(self.own, method)(*arguments) if hasattr(self.own, method) else None

    def needed(self, method: str, purpose: str) -> Any:
        if not hasattr(self.own, method):
            raise InputError(f"{purpose} needs a problem with a {method}() method")
        return getattr(self.own, method)

    def measure_buffers(self, weights: Array, rng: Rng) -> Array:
        measured = self.own.measure_buffers(weights, rng) if self.buffer_count else ()
        return np.asarray(measured, weights.dtype)

    def load_buffers(self, buffers: Array) -> None:
        """Take the median of the trusted workers' buffers, before `evaluate`."""
        if self.buffer_count:
            self.own.load_buffers(buffers)

    def fixed_state(self) -> bytes:
        """What the model needs but does not train. Every worker loads the master's."""
        return bytes(self.optional("fixed_state") or b"")

    def load_fixed_state(self, state: bytes | None) -> None:
        if state:
            self.optional("load_fixed_state", state)
