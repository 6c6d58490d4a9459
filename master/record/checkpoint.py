"""The checkpoint file: the round core's arrays, with what the run knows besides.

Under --slices it is in parts: each slice writes its own columns, and the checkpoint file lists
them. That file is written last, so it only ever names parts that are complete.
"""

import contextlib
import json
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from byzmd.common import InputError, Record, State
from byzmd.common.files import check_format, replacing

FORMAT = 3
PARTS = "parts"
"""The key of the notes that lists them."""
FOLDER = "slices"
COLUMN_KEYS = {
    *("core/start", "average/sum", "reference/weights", "defense/momentum"),
    *("point/weights", "point/logs", "point/mean", "point/squares"),
    *("defense/momenta", "defense/drifts", "defense/last", "defense/centre"),
    *("outer/velocity", "outer/mean", "outer/squares", "outer/first", "outer/second"),
}
"""The arrays of a run that can be sliced whose last axis goes over the model's columns."""


class Part(NamedTuple):
    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class Checkpoint:
    arrays: State
    notes: Record
    """Plain values: the roster, the exclusions so far, and how long each log was."""

    @property
    def done(self) -> int:
        """How many rounds were complete."""
        return int(self.arrays["core/done"][0])

    @property
    def parts(self) -> list[Part]:
        """There are none if it is whole."""
        return [Part(*part) for part in self.notes.get(PARTS, ())]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {key: np.asarray(array, order="C") for key, array in checkpoint.arrays.items()}
    notes = json.dumps(checkpoint.notes)
    metadata = {"format": str(FORMAT), "notes": notes, "checksum": _checksum(arrays, notes)}
    with replacing(path) as draft:
        save_file(arrays, draft, metadata)


def read_checkpoint(path: Path) -> Checkpoint:
    damage = OSError, SafetensorError, KeyError, TypeError, ValueError
    advice = ". Nothing was changed: restore it from a backup, or start again with another --out"
    with InputError.guard(f"the checkpoint {path} is damaged:", *damage, advice=advice):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            check_format(path, int(metadata["format"]), FORMAT)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(arrays, metadata["notes"]):
            raise ValueError("its checksum does not match")
    return Checkpoint(arrays, json.loads(metadata["notes"]))


def upgraded(checkpoint: Checkpoint, roster_size: int) -> Checkpoint:
    """A run's checkpoint as this release would have written it.

    Formats 1 and 2 have fewer notes, and no room for the workers that have left.
    """
    accounts = {"bytes": {"up": 0, "down": 0}, "privacy": {}}
    notes: Record = {key: {} for key in ("lifted", "unusual", "left", "unlisted")}
    notes |= {"accounts": accounts} | checkpoint.notes
    if isinstance(notes["warnings"], list):
        notes["warnings"] = {text: ["warning", ""] for text in notes["warnings"]}
    arrays = dict(checkpoint.arrays)
    for key, array in arrays.items():
        if key.startswith(("core/excluded", "core/failed", "stopping/losses", "values/")):
            more = np.zeros((max(0, roster_size - len(array)), *array.shape[1:]), array.dtype)
            arrays[key] = np.concatenate([array, more + np.nan if "losses" in key else more])
    return Checkpoint(arrays, notes)


def _checksum(arrays: State, notes: str) -> str:
    digest = xxhash.xxh3_64(notes.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_part(folder: Path, part: Part, state: State) -> None:
    arrays = {key: state[key] for key in COLUMN_KEYS & state.keys()}
    write_checkpoint(_path(folder, part), Checkpoint(arrays, {}))


def read_columns(
    folder: Path, checkpoint: Checkpoint, span: range | None = None, keys: set[str] = COLUMN_KEYS
) -> State:
    """The state with the columns in `span`, or all, however they were split when it was saved.

    Of a checkpoint in parts, only these `keys` get their columns.
    """
    state, parts = dict(checkpoint.arrays), checkpoint.parts
    keys = state.keys() & keys
    if not parts:
        if span is not None:
            state |= {key: state[key][..., span.start : span.stop].copy() for key in keys}
        return state
    span = range(parts[-1].stop) if span is None else span
    pieces = defaultdict(list)
    for part in parts:
        if part.start < span.stop and span.start < part.stop:
            stored = read_checkpoint(_path(folder, part)).arrays
            columns = slice(max(0, span.start - part.start), span.stop - part.start)
            for key in keys:
                pieces[key].append(stored[key][..., columns])
    return state | {key: np.concatenate(pieces.pop(key), axis=-1) for key in list(pieces)}


def sweep(folder: Path, checkpoint: Checkpoint) -> None:
    """Remove the parts of earlier checkpoints, and of any that was never completed."""
    kept = {_path(folder, part) for part in checkpoint.parts}
    if not kept:
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
    for path in set((folder / FOLDER).glob("*")) - kept:
        with contextlib.suppress(OSError):  # The next checkpoint tries again.
            path.unlink()


def _path(folder: Path, part: Part) -> Path:
    return folder / FOLDER / f"{part.name}.safetensors"
