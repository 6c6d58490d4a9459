"""Saving a run between two rounds, and going on from what was saved."""

from collections.abc import Sequence
from typing import Any, Protocol

from byzmd.common.allowance import Chore
from byzmd.common.errors import InputError
from byzmd.master.core.core import Core
from byzmd.master.core.roster import Roster
from byzmd.master.holding import Holding
from byzmd.master.metrics.evaluation import Evaluation
from byzmd.master.record.checkpoint import PARTS, Checkpoint, upgraded
from byzmd.master.record.folder import RunFolder

PERIOD, FIRST = 2.0, 0.5
"""Seconds between two checkpoints, and before the first."""


class Noted(Protocol):
    """A part of the run whose state is plain values."""

    def notes(self) -> dict[str, Any]: ...
    def restore(self, notes: dict[str, Any]) -> None: ...


class Checkpoints:
    """A run without a `folder` has none."""

    def __init__(
        self,
        folder: RunFolder | None,
        holding: Holding,
        core: Core,
        evaluation: Evaluation,
        noted: Sequence[Noted],
    ) -> None:
        self._folder, self._holding, self._chore = folder, holding, Chore(PERIOD, FIRST)
        self._core, self._evaluation, self._noted = core, evaluation, noted

    @property
    def due(self) -> bool:
        """Under privacy after every round, since the sites pay for one that is done again."""
        return self._chore.due or self._core.finished or bool(self._core.job.privacy)

    def save(self, roster: Roster) -> None:
        if self._folder is None:
            return
        with self._chore.doing():
            notes = {"roster": roster.stored(), PARTS: self._holding.save(self._core.done)}
            for part in self._noted:
                notes |= part.notes()
            buffers = {} if (held := self._evaluation.buffers) is None else {"buffers": held}
            arrays = self._core.snapshot() | buffers | self._evaluation.kept
            self._folder.save(Checkpoint(arrays, notes))

    def restore(self) -> None:
        core, folder = self._core, self._folder
        if folder is None or folder.checkpoint is None:
            return
        checkpoint = upgraded(folder.checkpoint, core.job.roster_size)
        weights, parts = checkpoint.arrays["point/weights"], checkpoint.parts
        dim, dtype = parts[-1].stop if parts else weights.size, weights.dtype
        if (dim, dtype) != (core.dim, core.weights.dtype):
            raise InputError(
                f"the problem has changed: the checkpoint holds {dim:,} {dtype} "
                f"weights, and the problem now has {core.dim:,} {core.weights.dtype}"
            )
        self._holding.restore(core, folder.path, checkpoint)
        self._evaluation.load_buffers(checkpoint.arrays.get("buffers"))
        self._evaluation.kept = {k: x for k, x in checkpoint.arrays.items() if "kept/" in k}
        for part in self._noted:
            part.restore(checkpoint.notes)
