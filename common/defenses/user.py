"""A user's own defense, made to follow the whole protocol."""

from dataclasses import replace
from typing import Any

import numpy as np

from byzmd.common import Array, InputError, Record, State
from byzmd.common.defenses.base import Round, Verdict


class UserDefense:
    """Lets a defense return a plain array and do without `state`, and checks what it returns."""

    def __init__(self, name: str, defense: Any) -> None:
        if not callable(getattr(defense, "aggregate", None)):
            raise InputError(f"{name}(setting) should return an object with aggregate(round)")
        self._name, self._defense = name, defense
        if hasattr(defense, "most_tolerated"):
            self.most_tolerated = defense.most_tolerated

    @property
    def state(self) -> State:
        return getattr(self._defense, "state", {})

    @state.setter
    def state(self, state: State) -> None:
        if state or hasattr(self._defense, "state"):
            self._defense.state = state

    def aggregate(self, round: Round) -> Verdict:
        answer = self._defense.aggregate(round)
        verdict = answer if isinstance(answer, Verdict) else Verdict(answer)
        seats, dim = round.gradients.shape
        masks: Record = {
            name: self._vector(f"`{name}`", mask, seats, np.bool_)
            for name, mask in (("excluded", verdict.excluded), ("clipped", verdict.clipped))
            if mask is not None
        }
        gradient = self._vector("gradient", verdict.gradient, dim, round.gradients.dtype)
        tests = verdict.evidence.items()
        evidence = {test: self._vector(f"evidence {test!r}", x, seats, float) for test, x in tests}
        return replace(verdict, gradient=gradient, evidence=evidence, **masks)

    def _vector(self, what: str, value: object, size: int, dtype: Any) -> Array:
        vector = np.asarray(value)
        if vector.shape != (size,) or vector.dtype.kind not in "biuf":
            found = f"shape {vector.shape}" if vector.ndim else repr(value)
            raise InputError(f"{self._name}: its {what} should be {size} numbers, not {found}")
        return vector.astype(dtype, copy=False)
