"""A PyTorch script with its own optimizer and scheduler, as one site. Needs torch and mlxtend.

byzmd run --script examples/own_loop.py --workers 3 --rounds 10
"""

import os

import torch
from mnist_cnn import cnn, mnist
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset

import byzmd.torch

index, sites = int(os.environ.get("BYZMD_INDEX", 0)), int(os.environ.get("BYZMD_WORKERS", 1))
everyones, test = mnist()
train = Subset(everyones, range(index, len(everyones), sites))

torch.manual_seed(0)
model = cnn()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


def train_one_epoch():
    model.train()
    for images, labels in DataLoader(train, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        cross_entropy(model(images), labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    scheduler.step()


@torch.no_grad()
def accuracy():
    images, labels = test.tensors
    return (model.eval()(images).argmax(1) == labels).float().mean()


for round in byzmd.torch.join(model, "127.0.0.1:50051", rows=len(train)):
    round.report(accuracy=accuracy())
    train_one_epoch()

print(f"site {index}: the final model's accuracy is {accuracy():.3f}")
