"""`byzmd export`."""

import importlib.util
import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger("byzmd")

FORMATS = ("onnx",)


def export(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder, or the one that a worker kept.")
    ],
    form: Annotated[
        str, typer.Option("--format", metavar="NAME", help="The file's format: onnx.")
    ] = "onnx",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file; by default DIR/model.onnx.")
    ] = None,
) -> None:
    """Write a linear or logistic model, with its scaling and categories, for other programs."""
    from byzmd.common import specs
    from byzmd.common.errors import InputError
    from byzmd.common.files.atomic import replacing

    if form.strip().lower() not in FORMATS:
        raise specs.unknown("format", form, FORMATS)
    if importlib.util.find_spec("onnx") is None:
        raise InputError(
            "export needs the onnx extra: in byzmd's source folder, pip install '.[onnx]'"
        )
    out = out or folder / "model.onnx"
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} is no .onnx file; choose another name")
    from byzmd.onnx_export import to_onnx

    model = to_onnx(folder)
    with replacing(out) as draft:
        draft.write_bytes(model.SerializeToString())
    log.info("wrote %s, which takes %d columns", out, len(model.graph.input))
