"""The callback that makes a Lightning trainer a site."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from byzmd.torch.loop import Epochs, join


class Join(Callback):  # type: ignore[misc]
    """An epoch for each round, in place of `max_epochs`. It takes `join`'s address and settings."""

    def __init__(self, address: str | None = None, **settings: Any) -> None:
        self._address, self._settings = address, settings
        self._epochs: Epochs | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":  # Before the optimizers, whose schedules may ask for the run's length.
            self._epochs = Epochs(join(pl_module, self._address, **self._settings))
            trainer.fit_loop.max_epochs = self._epochs.left

    def on_train_batch_end(self, trainer: Trainer, *others: Any) -> None:
        """Before the epoch's validation and checkpoint, which are then of the master's weights."""
        is_last = trainer.is_last_batch or others[-1] + 1 == trainer.num_training_batches
        if self._epochs and is_last and not self._epochs.send():
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._epochs and not trainer.sanity_checking:
            self._epochs.report(trainer.callback_metrics)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._epochs:
            self._epochs.check_finished()

    def on_exception(self, *_: Any) -> None:
        if self._epochs:
            self._epochs.turns.close()
