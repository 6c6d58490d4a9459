"""A Lightning trainer as one site. Needs torch, lightning and mlxtend.

byzmd run --script examples/lightning_site.py --workers 3 --rounds 5
"""

import os

import lightning
import torch
from mnist_cnn import cnn, mnist
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset

from byzmd.torch.lightning import Join


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = cnn()

    def training_step(self, batch):
        return cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        steps = self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


index, sites = int(os.environ.get("BYZMD_INDEX", 0)), int(os.environ.get("BYZMD_WORKERS", 1))
everyones, test = mnist()
train = Subset(everyones, range(index, len(everyones), sites))

torch.manual_seed(0)
trainer = lightning.Trainer(
    callbacks=[Join("127.0.0.1:50051", rows=len(train))],
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Classifier(), DataLoader(train, 32, shuffle=True), DataLoader(test, 250))
print(f"site {index}: the final model's accuracy is {trainer.callback_metrics['accuracy']:.3f}")
