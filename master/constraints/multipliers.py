"""The multipliers of the constraints: ascent that is blind to the scale of either side.

With v a round's estimate of a constraint, and z = v over its recent root mean square,

    base ← max(0, (base + unit)·exp(pace·RATE·z/√t) − unit)
    λ    = max(0, (base + unit)·exp(pace·DAMPING·z̄) − unit)

where z̄ is a moving mean of z. `unit` is a small guess at λ, in λ's own units: the objective's
gradient over the constraint's largest value. Far above it the steps are relative, so a guess that
is a thousand times too small costs only a few dozen rounds. The first line alone would circle
around a saddle point that is nearly linear, as a portfolio's is; the second damps that.

Since z is as large for a small v as for a large one, a model that follows λ closely, or with a
defense's delay, would swing around the limit for ever. So `pace` falls at each swing that stands
out from the noise, and creeps back up to 1.
"""

import numpy as np

from byzmd.common import Array, Mask, State

RATE, DAMPING = 0.5, 1.0
SMOOTHING = 0.05
FORGETTING = 4.0
SLOWING, RECOVERY = 0.7, 1.002
"""What multiplies the pace at a swing, and in every other round."""
CLEAR = 2.0
"""A swing counts if the values' mean square is this many times that of their noise."""
GUESS = 0.1
CEILING = 1e6
"""λ stays below this many units."""
WARMUP = 3
"""Rounds in which the multipliers stay at 0, while the scales are measured."""


class Multipliers:
    def __init__(self, names: list[str], first: int) -> None:
        """`first` is the first round whose values describe the model that the run returns."""
        self.names, self.first = names, first
        keys = ["multipliers", "base", "seen", "recent", "squares", "peak", "unit"]
        keys += ["count", "sum", "sum2", "last", "power", "noise"]
        self.state: State = {key: np.zeros(len(names)) for key in keys}
        self.state["gradient"] = np.zeros(1)
        self.state["pace"] = np.ones(len(names))

    @property
    def multipliers(self) -> Array:
        return self.state["multipliers"]

    @property
    def values(self) -> Array:
        """Each constraint's recent excess over its limit; NaN until a value has come."""
        return np.where(self.state["seen"], self.state["recent"], np.nan)

    @property
    def pressure(self) -> Array:
        """How far each multiplier has come towards its ceiling, from 0 to 1 on a log scale."""
        units = self.state["base"] / self.state["unit"].clip(1e-300)
        return np.asarray(np.log1p(units) / np.log1p(CEILING))

    def step(self, number: int, values: Array, gradient: float) -> None:
        """Follow a round's `values`, but for those that are NaN. `gradient` is the step's norm."""
        s, given = self.state, ~np.isnan(values)
        values = np.where(given, values, 0)
        for key, term in ("count", given), ("sum", values), ("sum2", values**2):
            s[key] *= number > self.first  # A longer run may have moved `first` forward.
            s[key] += term
        if not self.multipliers.any():  # Only now is the gradient the objective's alone.
            np.maximum(s["gradient"], gradient, out=s["gradient"])
        s["seen"] += given
        seen = np.maximum(s["seen"], 1)
        self._follow(values, given, np.maximum(SMOOTHING, 1 / seen))
        s["squares"] += given * FORGETTING / (seen + FORGETTING - 1) * (values**2 - s["squares"])
        unset = s["unit"] == 0
        s["peak"][unset] = np.maximum(s["peak"], np.abs(values))[unset]
        starts = unset & (seen > WARMUP) & (values > 0)
        s["unit"][starts] = GUESS * (s["gradient"][0] or 1.0) / s["peak"][starts].clip(1e-150)
        scale, unit, pace = np.sqrt(s["squares"]).clip(1e-150), s["unit"], s["pace"]

        def moved(exponent: Array) -> Array:
            base = s["base"]
            return np.asarray(np.clip(base + (base + unit) * np.expm1(exponent), 0, CEILING * unit))

        s["base"][given] = moved(pace * RATE * values / scale / np.sqrt(seen))[given]
        s["multipliers"][given] = moved(pace * DAMPING * (s["recent"] / scale).clip(-1, 1))[given]

    def _follow(self, values: Array, given: Mask, rate: Array) -> None:
        """Update the moving means, and the pace."""
        s, above = self.state, self.state["recent"] > 0
        terms = {"recent": values, "power": values**2, "noise": (values - s["last"]) ** 2 / 2}
        for key, term in terms.items():
            s[key] += given * rate * (term - s[key])
        s["last"][given] = values[given]
        swung = above & (s["recent"] <= 0) & (s["power"] > CLEAR * s["noise"])
        np.minimum(1, s["pace"] * np.where(swung, SLOWING, RECOVERY), out=s["pace"])

    @property
    def peak(self) -> Array:
        """Each constraint's largest distance from its limit before its multiplier first moved."""
        return self.state["peak"]

    def window(self) -> tuple[Array, Array]:
        """Each constraint's mean excess since round `first`, and its standard error; or NaN."""
        s = self.state
        count = np.where(s["count"], s["count"], np.nan)
        mean = s["sum"] / count
        return mean, np.sqrt((s["sum2"] / count - mean**2).clip(0) / count)
