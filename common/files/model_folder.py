"""A stored model: model.safetensors and, for a table, schema.json."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from byzmd.common import Array, InputError, typed
from byzmd.common.brief import TABLE_PROBLEMS, ProblemSettings
from byzmd.common.files import check_format, replace_text, replacing

FORMAT = 1
MODEL, SCHEMA = "model.safetensors", "schema.json"


@dataclass(frozen=True)
class StoredModel:
    problem: ProblemSettings
    weights: Array
    buffers: Array | None = None
    """Statistics that were measured, not trained, such as BatchNorm's."""
    schema: str | None = None
    """The table's schema, as JSON."""
    fixed: bytes | None = None
    """The problem's fixed state, such as frozen parameters."""


def write_model(folder: Path, model: StoredModel) -> None:
    if model.schema is not None:
        replace_text(folder / SCHEMA, model.schema)
    with replacing(folder / MODEL) as draft:
        draft.write_bytes(_file_bytes(model))


def model_hash(model: StoredModel) -> str:
    """The SHA-256 of its model.safetensors."""
    return hashlib.sha256(_file_bytes(model)).hexdigest()


def _file_bytes(model: StoredModel) -> bytes:
    arrays = {"weights": model.weights}
    if model.buffers is not None:
        arrays["buffers"] = model.buffers
    if model.fixed:
        arrays["fixed"] = np.frombuffer(model.fixed, np.uint8)
    # One key only: safetensors writes several in a random order, and equal models should be
    # equal files.
    problem = {key: x for key, x in asdict(model.problem).items() if x or key != "time"}
    del problem["balanced"]  # It has done its work, and the format has no place for it.
    about = json.dumps({"format": FORMAT, "problem": problem})
    return save(arrays, {"byzmd": about})


def read_model(folder: Path) -> StoredModel:
    path = folder / MODEL
    if not path.is_file():
        raise InputError(f"{folder} holds no {MODEL}; give the folder of a run that has begun")
    damage = OSError, SafetensorError, KeyError, TypeError, ValueError
    with InputError.guard(f"the model in {folder} is damaged or not byzmd's:", *damage):
        with safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["byzmd"])
            check_format(path, about["format"], FORMAT)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        problem = typed(about["problem"], ProblemSettings)
        is_table = problem.name in TABLE_PROBLEMS
        schema = (folder / SCHEMA).read_text(encoding="utf-8") if is_table else None
        fixed = arrays["fixed"].tobytes() if "fixed" in arrays else None
        return StoredModel(problem, arrays["weights"], arrays.get("buffers"), schema, fixed)
