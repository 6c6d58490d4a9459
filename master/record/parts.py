"""A checkpoint in parts: each slice writes its own columns, and the checkpoint file lists them.

That file is written last, so it only ever names parts that are complete.
"""

import contextlib
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from byzmd.common.arrays import State
from byzmd.master.record.checkpoint import PARTS, Checkpoint, read_checkpoint, write_checkpoint

FOLDER = "slices"
COLUMN_KEYS = frozenset(
    {
        *("core/start", "average/sum", "reference/weights"),
        *("point/weights", "point/logs", "point/mean", "point/squares"),
        *("defense/momenta", "defense/momentum"),
        *("outer/velocity", "outer/first", "outer/second"),
    }
)
"""The arrays of a run that can be sliced whose last axis goes over the model's columns."""


class Part(NamedTuple):
    name: str
    start: int
    stop: int


def parts_of(checkpoint: Checkpoint) -> list[Part]:
    """There are none if it is whole."""
    return [Part(*part) for part in checkpoint.notes.get(PARTS, ())]


def stored_dim(checkpoint: Checkpoint) -> int:
    parts = parts_of(checkpoint)
    return parts[-1].stop if parts else checkpoint.arrays["point/weights"].size


def write_part(folder: Path, part: Part, state: State) -> None:
    arrays = {key: state[key] for key in COLUMN_KEYS & state.keys()}
    write_checkpoint(_path(folder, part), Checkpoint(arrays, {}))


def read_columns(
    folder: Path,
    checkpoint: Checkpoint,
    span: range | None = None,
    keys: Collection[str] = COLUMN_KEYS,
) -> State:
    """The state with the columns in `span`, or all, however they were split when it was saved.

    Of a checkpoint in parts, only these `keys` get their columns.
    """
    state, parts = dict(checkpoint.arrays), parts_of(checkpoint)
    keys = state.keys() & keys
    if not parts:
        if span is not None:
            state |= {key: state[key][..., span.start : span.stop].copy() for key in keys}
        return state
    span = range(parts[-1].stop) if span is None else span
    for part in parts:
        start, stop = max(part.start, span.start), min(part.stop, span.stop)
        if start >= stop:
            continue
        stored = read_checkpoint(_path(folder, part)).arrays
        for key in keys:
            if not (array := stored[key]).shape[-1]:  # It is not in use.
                continue
            if not state[key].shape[-1]:
                state[key] = np.empty((*array.shape[:-1], len(span)), array.dtype)
            columns = array[..., start - part.start : stop - part.start]
            state[key][..., start - span.start : stop - span.start] = columns
    return state


def remove_other_parts(folder: Path, checkpoint: Checkpoint) -> None:
    """Those of earlier checkpoints, and of any that was never completed."""
    kept = {_path(folder, part) for part in parts_of(checkpoint)}
    if not kept:
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
    for path in set((folder / FOLDER).glob("*")) - kept:
        with contextlib.suppress(OSError):  # The next checkpoint tries again.
            path.unlink()


def _path(folder: Path, part: Part) -> Path:
    return folder / FOLDER / f"{part.name}.safetensors"
