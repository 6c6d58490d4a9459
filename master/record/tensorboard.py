"""A run's metrics as TensorBoard's event files."""

from collections.abc import Mapping
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.files.atomic import check_writable, writing
from byzmd.common.files.private import restrict


class Board:
    def __init__(self, folder: Path, first_round: int) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError:
            raise InputError(
                "--tensorboard needs the extra of that name: pip install '.[tensorboard]'"
            ) from None
        check_writable(folder, "--tensorboard")
        self._folder = folder
        # A resumed run does its last rounds again, and TensorBoard then drops their first telling.
        self._writer = SummaryWriter(str(folder), purge_step=first_round, flush_secs=5)
        restrict(folder.glob("events.out.tfevents.*"))

    def add(self, number: int, values: Mapping[str, float | None]) -> None:
        with writing(self._folder):
            for name, value in values.items():
                if value is not None:
                    self._writer.add_scalar(name, value, number)

    def close(self) -> None:
        self._writer.close()
