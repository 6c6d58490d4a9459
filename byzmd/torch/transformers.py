"""The call that makes a Hugging Face `Trainer` a site."""

from collections.abc import Sized
from typing import Any

from transformers import Trainer, TrainerCallback

from byzmd.torch import loop

TIMINGS = ("runtime", "per_second", "epoch")


def join(trainer: Trainer, address: str | None = None, **settings: Any) -> None:
    """Join now. `trainer.train()` then takes one epoch for each round."""
    if isinstance(trainer.train_dataset, Sized):
        settings.setdefault("rows", len(trainer.train_dataset))
    epochs = loop.Epochs(loop.join(trainer.model, address, **settings))
    trainer.args.num_train_epochs, trainer.args.max_steps = epochs.left, -1
    trainer.args.load_best_model_at_end = False
    trainer.add_callback(_Rounds(epochs))


class _Rounds(TrainerCallback):  # type: ignore[misc]
    def __init__(self, epochs: loop.Epochs) -> None:
        self._epochs = epochs

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Before the epoch's evaluation and checkpoint, which are then of the master's weights."""
        if state.epoch % 1 == 0 and not self._epochs.send():
            control.should_training_stop = True

    def on_evaluate(self, *_: Any, **given: Any) -> None:
        figures = {name.removeprefix("eval_"): x for name, x in given["metrics"].items()}
        self._epochs.report({k: x for k, x in figures.items() if not k.endswith(TIMINGS)})

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._epochs.check_finished()
