"""The network, its training loop and its export."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from pipelines.liver.anatomy.network import NEIGHBOURS, WINDOW_HU, Organ


def block(before: int, after: int, stride: int = 1) -> nn.Sequential:
    """A convolution, normalised and rectified."""
    convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """A ResNet's basic block, under the names that its published weights have."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1, _ = block(before, after, stride)
        self.conv2, self.bn2, _ = block(after, after)
        shortcut = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return change.add_(self.downsample(features)).relu_()


class AnatomyNet(nn.Module):
    """A U-Net on the first three stages of an ImageNet ResNet-18. It takes slices in HU."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(len(NEIGHBOURS), 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
        )
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Residual(before, after), Residual(after, after))
            for before, after in ((64, 64), (64, 128), (128, 256))
        )
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        grey = weights["conv1.weight"].sum(dim=1, keepdim=True)
        weights["conv1.weight"] = grey * torch.tensor([0, 0.1, 0.8, 0.1, 0])[:, None, None]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self.narrow = nn.ModuleList(
            nn.Conv2d(before, after, 1) for before, after in ((256, 128), (96, 64), (48, 16))
        )
        self.decoder = nn.ModuleList([block(128, 96), block(64, 48), block(16, 32)])
        self.fine = block(len(NEIGHBOURS), 16, 2)
        self.head = nn.Conv2d(32, 4 * len(Organ), 3, padding=1)

    def forward(self, hu: Tensor) -> Tensor:
        image = (hu.clamp(*WINDOW_HU) - 40) / 80
        features = functional.max_pool2d(self.bn1(self.conv1(image)), 2).relu()
        skips = [self.fine(image)]
        for stage in (self.layer1, self.layer2, self.layer3):
            skips.append(features := stage(features))
        for narrow, decode, skip in zip(self.narrow, self.decoder, skips[-2::-1], strict=True):
            features = decode(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
        return functional.pixel_shuffle(self.head(features), 2)


def fit(
    network: nn.Module,
    batch: Callable[[], tuple[Tensor, Tensor]],
    steps: int,
    rate: float,
    kept: Path,
) -> None:
    """Cross-entropy and Dice, with AdamW. `kept` gets the weights as they go."""
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.03, fused=True)
    losses = []
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 40, 1, 1.6 * (1 - step / steps))
        images, labels = batch()
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(images.contiguous(memory_format=torch.channels_last))
        logs = logits.float().contiguous().log_softmax(dim=1)
        truth = labels[:, None] == torch.arange(1, logs.shape[1])[:, None, None]
        shares = logs[:, 1:].exp() * (labels >= 0)[:, None]
        overlap, both = (one.sum(dim=(0, 2, 3)) for one in (shares * truth, shares + truth))
        dice = (2 * overlap + 20) / (both + 20)
        loss = 2 * functional.nll_loss(logs, labels, ignore_index=-1) + (1 - dice).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append([loss.item(), *dice.tolist()])
        if (step + 1) % 100 == 0:
            print(step + 1, np.mean(losses[-100:], axis=0).round(3), flush=True)
            torch.save(network.state_dict(), kept)


def export(network: nn.Module, example: Tensor, path: Path) -> None:
    """Writes ONNX that gives probabilities. Weights are stored in half precision."""
    whole = nn.Sequential(copy.deepcopy(network), nn.Softmax(dim=1)).eval()
    free = {0: "slices", 2: "rows", 3: "columns"}
    torch.onnx.export(
        whole,
        (example,),
        path,
        input_names=["image"],
        output_names=["shares"],
        dynamic_axes={"image": free, "shares": free},
        dynamo=False,
    )
    model = onnx.load(path)
    for weights in model.graph.initializer:
        name, values = weights.name, numpy_helper.to_array(weights)
        if values.ndim == 4:
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    onnx.save(model, path)
