"""Trains the tile network. It needs the `train` extra; nothing that serves imports it.

A pretrained vision transformer learns the labels, then one with a third of its cost learns to
imitate it. That keeps more of its accuracy than teaching the quick one the labels.
"""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import timm
import torch
from torch.nn import functional

from pipelines.arrays import Flags, Floats, Pixels
from pipelines.errors import InputError
from pipelines.skin.method.network import BATCH, INPUT
from pipelines.skin.tiles import SIDE_PX
from pipelines.skin.training.augmentation import augmented

Tensor = Any

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_ON_GPU = _DEVICE == "cuda"


PRETRAINED = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
_CANCER_SHARE = 0.2
_HEAD_RATE_FACTOR = 3.0


@dataclass(frozen=True, kw_only=True)
class NetworkDesign:
    """A tile network's size, and its learning rate and regularisation."""

    input_px: int
    blocks: int
    rate: float
    drop_path: float = 0.0
    step_factor: int = 1


@dataclass(frozen=True, kw_only=True)
class TrainingSchedule:
    """How long fine-tuning lasts, and the designs of the networks that it trains."""

    steps: int
    batch: int
    teacher: NetworkDesign = NetworkDesign(input_px=SIDE_PX, blocks=12, rate=1e-4, drop_path=0.1)
    student: NetworkDesign = NetworkDesign(input_px=96, blocks=8, rate=4e-4, step_factor=3)


class TileNetwork(torch.nn.Module):  # type: ignore[misc]
    """The network that scores (tiles, 3, SIDE_PX, SIDE_PX), with values from 0 to 1."""

    def __init__(self, design: NetworkDesign) -> None:
        super().__init__()
        self.design, self.body = design, _pretrained_body(design)
        self.head = torch.nn.Linear(self.body.head_hidden_size, 1)
        torch.nn.init.zeros_(self.head.weight)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, tiles: Tensor) -> Tensor:
        if (side_px := self.design.input_px) != SIDE_PX:
            tiles = functional.interpolate(tiles, (side_px, side_px), mode="bilinear")
        tiles = ((tiles - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=tiles.is_cuda, cache_enabled=False):
            features = self.body(tiles)
        # Scaled so that a small head reaches the teacher's logits.
        return 3 * self.head(features.float())[:, 0] - 2

    def logits(self, tiles: Pixels) -> Floats:
        with torch.no_grad():
            blocks = torch.tensor(tiles, device=_DEVICE).split(128)
            return np.asarray(torch.cat([self(_floats(b)) for b in blocks]).cpu(), dtype=float)


def _pretrained_body(design: NetworkDesign) -> Any:
    options = {"img_size": design.input_px, "drop_path_rate": design.drop_path}
    try:
        body = timm.create_model(PRETRAINED, pretrained=True, num_classes=0, **options)
    except OSError as error:
        raise InputError(f"timm/{PRETRAINED} could not be downloaded: {error}") from None
    body.blocks = body.blocks[: design.blocks]
    return body


def fine_tune(
    tiles: Pixels,
    truth: Flags,
    plan: TrainingSchedule,
    *,
    seed: int,
    progress: Callable[[int, int], None],
) -> TileNetwork:
    """Train a tile network on labelled tiles."""
    torch.manual_seed(seed)
    lessons = _Lessons(tiles, truth, plan, np.random.default_rng(seed), progress)

    def labels_loss(logits: Tensor, _: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, labels)

    def imitation_loss(logits: Tensor, views: Tensor, _: Tensor) -> Tensor:
        with torch.no_grad():
            wanted = teacher(views)
        return functional.mse_loss(logits, wanted)

    teacher = lessons.teach(plan.teacher, labels_loss)
    return lessons.teach(plan.student, imitation_loss)


@dataclass(frozen=True)
class _Lessons:
    tiles: Pixels
    truth: Flags
    plan: TrainingSchedule
    random: np.random.Generator
    progress: Callable[[int, int], None]

    def teach(self, design: NetworkDesign, loss: Callable[..., Tensor]) -> TileNetwork:
        """For a fixed number of steps: no checkpoint is chosen by its score."""
        network = TileNetwork(design)
        network.to(_DEVICE, memory_format=torch.channels_last).train()
        optimiser = torch.optim.AdamW(
            _parameter_groups(network), weight_decay=0.05, fused=True, capturable=_ON_GPU
        )
        tiles = torch.tensor(self.tiles, device=_DEVICE)
        labels = torch.tensor(self.truth, device=_DEVICE).float()
        batches = self._batches(self.plan.steps * design.step_factor)
        rows = batches[0].clone()

        def step() -> None:
            optimiser.zero_grad()
            views, wanted = augmented(_floats(tiles[rows]), labels[rows])
            loss(network(views), views, wanted).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()

        run = _recorded(step) if _ON_GPU else step
        for done, batch in enumerate(batches):
            elapsed = (done + 0.5) / len(batches)
            rate = design.rate * min(10 * elapsed, 0.5 + 0.5 * math.cos(math.pi * elapsed))
            for group in optimiser.param_groups:
                group["lr"].fill_(rate * group["share"])
            rows.copy_(batch)
            run()
            self.progress(done + 1, len(batches))
        network.zero_grad()
        network.eval()
        return network

    def _batches(self, steps: int) -> Tensor:
        cancers = math.ceil(self.plan.batch * _CANCER_SHARE)
        drawn = [
            self.random.choice(np.flatnonzero(pool), (steps, count))
            for pool, count in ((self.truth, cancers), (~self.truth, self.plan.batch - cancers))
        ]
        return torch.tensor(self.random.permuted(np.hstack(drawn), axis=1), device=_DEVICE)


def _parameter_groups(network: TileNetwork) -> list[dict[str, Any]]:
    return [
        {"params": part.parameters(), "share": share, "lr": torch.zeros((), device=_DEVICE)}
        for part, share in ((network.body, 1.0), (network.head, _HEAD_RATE_FACTOR))
    ]


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """As a CUDA graph: launching so small a network's kernels takes longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # The rate is still zero.
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def _floats(tiles: Tensor) -> Tensor:
    return tiles.permute(0, 3, 1, 2).float() / 255


class _Served(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: TileNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, tiles: Tensor) -> Tensor:
        return self.network(_floats(tiles))


def exported(network: TileNetwork) -> bytes:
    """ONNX that stores its weights in half precision and computes in single."""
    buffer, example = io.BytesIO(), torch.zeros(BATCH, SIDE_PX, SIDE_PX, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        served = _Served(network).cpu().eval()
        torch.onnx.export(
            served, (example,), buffer, input_names=[INPUT], opset_version=20, dynamo=False
        )
    model = onnx.load_from_string(buffer.getvalue())
    for weights in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size > 4096:
            half = onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half")
            weights.CopyFrom(half)
            cast = onnx.helper.make_node("Cast", [half.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return bytes(model.SerializeToString())
