"""The checkpoint file: the round core's arrays, with what the run knows besides."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from byzmd.common.arrays import State
from byzmd.common.errors import InputError
from byzmd.common.files.atomic import replacing
from byzmd.common.files.formats import check_format

FORMAT = 3
PARTS = "parts"
"""The key of the notes that lists them."""


@dataclass(frozen=True)
class Checkpoint:
    arrays: State
    notes: dict[str, Any]
    """Plain values: the roster, the exclusions so far, and how long each log was."""

    @property
    def done(self) -> int:
        """How many rounds were complete."""
        return int(self.arrays["core/done"][0])


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {key: np.asarray(array, order="C") for key, array in checkpoint.arrays.items()}
    notes = json.dumps(checkpoint.notes)
    metadata = {"format": str(FORMAT), "notes": notes, "checksum": _checksum(arrays, notes)}
    with replacing(path) as draft:
        save_file(arrays, draft, metadata)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            version = int(metadata["format"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        intact = metadata["checksum"] == _checksum(arrays, metadata["notes"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, str(error)) from None
    check_format(path, version, FORMAT)
    if not intact:
        raise _damaged(path, "its checksum does not match")
    return Checkpoint(arrays, json.loads(metadata["notes"]))


def upgraded(checkpoint: Checkpoint, roster_size: int) -> Checkpoint:
    """A run's checkpoint as this release would have written it.

    Formats 1 and 2 have fewer notes, and no room for the workers that have left.
    """
    accounts = {"bytes": {"up": 0, "down": 0}, "privacy": {}}
    notes = {"lifted": {}, "unusual": {}, "unlisted": {}, "accounts": accounts} | checkpoint.notes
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


def _damaged(path: Path, why: str) -> InputError:
    return InputError(
        f"the checkpoint {path} is damaged ({why}). Nothing was changed: "
        "restore it from a backup, or start again with another --out"
    )
