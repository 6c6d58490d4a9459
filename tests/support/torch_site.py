"""A PyTorch site with an unseeded head, a frozen layer, BatchNorm and forked loaders."""

import os

import torch
from networks import blobs, network
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import byzmd.torch

index = int(os.environ["BYZMD_INDEX"])
torch.manual_seed(0)
model = network()
torch.manual_seed(index)
model[3].reset_parameters()
optimizer = torch.optim.AdamW(model.parameters(), 0.03)
loader = DataLoader(blobs(seed=index), 24, num_workers=1, multiprocessing_context="fork")

for _ in byzmd.torch.join(model, rows=len(loader.dataset)):
    for inputs, labels in loader:
        optimizer.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimizer.step()
torch.save(model.state_dict(), f"site-{index}.pt")
