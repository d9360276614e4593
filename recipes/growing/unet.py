"""The network, and how it is fitted and saved."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipelines.arrays import Values
from pipelines.regions.growing.lattice import COARSE, DEPTHS
from pipelines.regions.growing.network import SEEN

Example = tuple[Values, Values]
"""A network's channels, and the share of each voxel that is lesion: none, for a stray mark."""

PRESENCE_OFFSET, PRESENCE_SCALE = 2, 2
_CHANNELS, _BATCH = 6, 4
_KEPT = 400
"""Making an example costs as much as learning from it, so each is shown about four times."""


def _doubling(size: int) -> Tensor:
    """Linear interpolation as a matrix, whose gradient is far quicker to find."""
    return functional.interpolate(torch.eye(size // 2)[None], size, mode="linear")[0].T


_ACROSS, _WITHIN = _doubling(len(DEPTHS)), _doubling(len(COARSE[SEEN]))


def _layer(inputs: int, outputs: int, *, halve: bool = False) -> nn.Module:
    size, stride, padding = (2, 2, 0) if halve else (3, 1, 1)
    convolution = nn.Conv3d(inputs, outputs, size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """A three-level U-Net that works at half the lattice's resolution, for speed."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(_CHANNELS, 16, halve=True), _layer(16, 16))
        self.middle = nn.Sequential(_layer(16, 32, halve=True), _layer(32, 32))
        self.coarse = nn.Sequential(_layer(32, 32, halve=True), _layer(32, 32), _layer(32, 32))
        self.middle_up = _layer(32, 16)
        self.fine_up = _layer(16, 16)
        self.head = nn.Conv3d(16, 1, 1)
        self.presence = nn.Linear(48, 1)

    def forward(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        """The log odds that each voxel is in the lesion, and that there is a lesion at all."""
        fine = self.fine(channels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.middle_up(middle + functional.interpolate(coarse, scale_factor=2))
        near_mark = (coarse[:, :, 3:5, 1:4, 1:4], middle[:, :, 7:9, 2:8, 1:9])
        pooled = torch.cat([part.mean((2, 3, 4)) for part in near_mark], 1)
        fine = self.fine_up(fine + functional.interpolate(middle, scale_factor=2))
        odds = 3 * self.head(fine).float() - 3
        with torch.autocast("cpu", enabled=False):
            odds = _ACROSS @ (_WITHIN @ odds[:, 0] @ _WITHIN.T).flatten(2)
        presence = PRESENCE_OFFSET + PRESENCE_SCALE * self.presence(pooled).float()[:, 0]
        return odds.unflatten(2, (len(_WITHIN), -1)), presence


def fit(network: UNet, example: Callable[[], Example], steps: int, rate: float) -> None:
    """Trains on mirror images of the latest examples, by cross-entropy and soft Dice."""
    network.train().to(memory_format=torch.channels_last_3d)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    kept = deque((_packed(example()) for _ in range(_KEPT // 8)), _KEPT)
    for _ in range(steps):
        kept.append(_packed(example()))
        batch = torch.stack([_mirrored(kept[at]) for at in torch.randint(len(kept), (_BATCH,))])
        channels, truth = batch[:, :-1], batch[:, -1].float()
        with torch.autocast("cpu", torch.bfloat16):
            odds, presence = network(channels.to(memory_format=torch.channels_last_3d))
        inside, within = odds.sigmoid(), (1, 2, 3)
        dice = 2 * (inside * truth).sum(within) / (inside + truth).sum(within)
        entropy = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
        real = (truth.sum(within) > 0).float()
        loss = (real * (3 * entropy.mean(within) - dice)).mean()
        loss += 0.15 * functional.binary_cross_entropy_with_logits(presence, real)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def _packed(example: Example) -> Tensor:
    return torch.from_numpy(np.concatenate([example[0], example[1][None]])).bfloat16()


def _mirrored(packed: Tensor) -> Tensor:
    return packed.flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])


def save(network: UNet, example: Example, path: Path) -> None:
    """Writes the network as ONNX."""
    channels = torch.from_numpy(example[0][None])
    torch.onnx.export(network.eval(), (channels,), path, input_names=["channels"], dynamo=False)
