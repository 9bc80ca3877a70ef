"""SCAB at its published size and schedule, written the plain way: the stated baseline for speed, and a check of ours.

It is eager float32 PyTorch with the all-pairs term as a B x B x d tensor. Time it; do not build on it.
"""

import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def mlp(*sizes: int) -> nn.Sequential:
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class PlainSCAB(nn.Module):
    def __init__(
        self,
        features: int,
        groups: int,
        k: int,
        hidden: tuple[int, ...] = (500, 500, 2000),
        pair_weight: float = 1e-5,
        d: int = 10,
    ) -> None:
        super().__init__()
        self.pair_weight = pair_weight
        self.encoder = mlp(features, *hidden, 2 * d)
        self.skip = nn.Linear(2 * d, d)
        self.decoder = mlp(d + groups, *hidden[::-1], features)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
        self.register_buffer("centroids", nn.init.xavier_uniform_(torch.empty(k, d)))
        self.register_buffer("sums", self.centroids.clone())
        self.register_buffer("counts", torch.zeros(k, 1))

    def loss(self, x: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        mean, log_var = self.encoder(x).chunk(2, 1)
        var = log_var.exp()
        z = mean + var.sqrt() * torch.randn_like(mean)
        log_soft = (-5 * (z[:, None] - self.centroids.clone()).square().sum(2)).log_softmax(1)
        member = torch.zeros_like(log_soft).scatter_(1, log_soft.argmax(1, keepdim=True), 1)
        own = member @ self.centroids
        with torch.no_grad():
            self.counts.lerp_(member.sum(0)[:, None], 0.05)
            self.sums.lerp_(member.T @ z, 0.05)
            self.centroids.copy_(self.sums / (self.counts + 1e-5))
        rebuilt = self.decoder(torch.cat([self.skip(torch.cat([z, z + (own - z).detach()], 1)), c], 1))
        ratio = (var[:, None] + (mean[:, None] - mean).square()) / var
        pairs = 0.5 * (ratio - 1 + log_var - log_var[:, None]).sum(2).mean()
        prior = 0.5 * (var + mean.square() - 1 - log_var).sum(1).mean()
        entropy = -(log_soft.exp() * log_soft).sum(1).mean()
        cluster = (z - own).square().mean()
        return (rebuilt - x).square().mean() + 1e-2 * cluster + 1e-3 * entropy + 1e-6 * prior + self.pair_weight * pairs


def seconds_an_epoch(X: np.ndarray, c: np.ndarray, k: int, batch: int = 256, device: str = "cpu") -> float:
    """Time one epoch on X under the categorical confounder c."""
    x = torch.as_tensor(X, device=device)
    groups = nn.functional.one_hot(torch.as_tensor(c, device=device).long()).float()
    model = PlainSCAB(x.shape[1], groups.shape[1], k).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 5e-4)
    start = time.perf_counter()
    _epoch(model, optimiser, x, groups, batch)
    return time.perf_counter() - start


def labels(X: np.ndarray, c: np.ndarray, k: int, hidden: tuple[int, ...], epochs: int, seed: int) -> np.ndarray:
    """Train it, and give each row the centroid nearest to its code's mean."""
    torch.manual_seed(seed)
    x, groups = torch.as_tensor(X), nn.functional.one_hot(torch.as_tensor(c).long()).float()
    model = PlainSCAB(x.shape[1], groups.shape[1], k, hidden)
    optimiser = torch.optim.Adam(model.parameters(), 5e-4)
    torch.set_flush_denormal(True)  # Adam's moments fade into subnormal numbers, which slow a CPU down
    for _ in range(epochs):
        _epoch(model, optimiser, x, groups)
    torch.set_flush_denormal(False)
    return torch.cdist(model.encoder(x).chunk(2, 1)[0], model.centroids).argmin(1).numpy()


def _epoch(
    model: PlainSCAB, optimiser: torch.optim.Optimizer, x: torch.Tensor, groups: torch.Tensor, batch: int = 256
) -> None:
    for rows in torch.randperm(len(x), device=x.device).split(batch):
        optimiser.zero_grad()
        loss = model.loss(x[rows], groups[rows])
        loss.backward()
        optimiser.step()
    loss.item()  # waits for a GPU
