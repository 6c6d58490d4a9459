"""The latest model of a run folder, whether or not its run has finished."""

import contextlib
import logging
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.files.model_folder import MODEL, SCHEMA, StoredModel, read_model
from byzmd.master.core.core import model_of
from byzmd.master.record.checkpoint import read_checkpoint, read_columns
from byzmd.master.record.folder import CHECKPOINT, FIXED, read_fixed, read_job, read_result


def latest_model(folder: Path) -> StoredModel:
    """The finished model, or else the one that the run would return from its last checkpoint."""
    if not (folder / CHECKPOINT).is_file() or ((folder / MODEL).is_file() and _finished(folder)):
        return read_model(folder)
    job, checkpoint = read_job(folder), read_checkpoint(folder / CHECKPOINT)
    arrays = read_columns(folder, checkpoint, keys=("point/weights", "average/sum"))
    weights, buffers, done = model_of(arrays), arrays.get("buffers"), checkpoint.done
    if "kept/round" in arrays:  # Newer weights would not fit the buffers.
        weights, buffers, (done,) = (arrays[f"kept/{x}"] for x in ("weights", "buffers", "round"))
    logging.getLogger("byzmd").warning(
        "%s has not finished: this is its model after round %s of %s",
        folder, f"{done:,}", f"{job.rounds:,}",
    )  # fmt: skip
    try:
        schema = (folder / SCHEMA).read_text(encoding="utf-8") if job.is_table else None
    except OSError as error:
        raise InputError(f"{folder / SCHEMA}: {error.strerror}") from None
    fixed = read_fixed(folder) if (folder / FIXED).exists() else None
    return StoredModel(job.problem_settings(), weights, buffers, schema, fixed)


def _finished(folder: Path) -> bool:
    """False only if the model is known to be that of a shorter run, which was then extended."""
    with contextlib.suppress(InputError):
        return not read_result(folder) or bool(read_result(folder, read_job(folder)))
    return True
