"""Random changes to training tiles that another camera, light or pose would also make."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

Tensor = Any

_SHRUNK_SHARE = 0.1


def augmented(tiles: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Distort (tiles, 3, side, side) at random, and mix each with a little of another."""
    tiles = _relit(_moved(tiles, labels))
    share = 0.5 * torch.rand_like(labels) ** 3
    blended = torch.lerp(tiles, tiles.roll(1, 0), share.view(-1, 1, 1, 1))
    return blended, torch.lerp(labels, labels.roll(1), share)


def _signed(like: Tensor, *shape: int) -> Tensor:
    """From -1 to 1, for each tile."""
    return 2 * torch.rand(len(like), *shape, device=like.device) - 1


def _moved(tiles: Tensor, labels: Tensor) -> Tensor:
    # Public data lacks small benign lesions, so some are made by shrinking.
    is_shrunk = (torch.rand_like(labels) < _SHRUNK_SHARE) & (labels == 0)
    reach = torch.exp(0.15 * _signed(tiles)) * torch.where(is_shrunk, 1.7 + 0.3 * _signed(tiles), 1)
    angle, flip, shift = math.pi * _signed(tiles), _signed(tiles).sign(), 0.08 * _signed(tiles, 2)
    cos, sin = reach * angle.cos(), reach * angle.sin()
    matrices = torch.stack([cos * flip, -sin, shift[:, 0], sin * flip, cos, shift[:, 1]], dim=1)
    side = tiles.shape[-1]
    steps = (2 * torch.arange(side, device=tiles.device) + 1) / side - 1
    x, y = torch.meshgrid(steps, steps, indexing="xy")
    points = torch.stack([x, y, torch.ones_like(x)], dim=-1).view(1, -1, 3)
    grid = (points @ matrices.view(-1, 2, 3).mT).view(-1, side, side, 2)
    return functional.grid_sample(tiles, grid, padding_mode="reflection", align_corners=False)


def _relit(tiles: Tensor) -> Tensor:
    """Sharpness, contrast, saturation, exposure, white balance and noise."""

    def gain(most: float, channels: int = 1) -> Tensor:
        return torch.exp(most * _signed(tiles, channels, 1, 1))

    blurred = functional.avg_pool2d(tiles, 3, 1, 1, count_include_pad=False)
    tiles = torch.lerp(tiles, blurred, _signed(tiles, 1, 1, 1))
    tiles = torch.lerp(tiles.mean((2, 3), keepdim=True), tiles, gain(0.3))
    tiles = torch.lerp(tiles.mean(1, keepdim=True), tiles, gain(0.3))
    noise = 0.012 * _signed(tiles, 1, 1, 1) * torch.randn_like(tiles[:, :1])
    return (tiles * gain(0.375) * gain(0.09, 3) + noise).clamp(0, 1)
