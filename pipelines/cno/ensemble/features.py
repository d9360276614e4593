"""What the ensemble measures on one picture: a pretrained network's last layer, and SIFT."""

import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Pixels, Values
from pipelines.cno.ensemble.slices import SIDE_PX
from pipelines.errors import InputError
from pipelines.learning.onnx_session import open_session

NETWORK = "inception_v3.tv_in1k"
NETWORK_FILE = "network.onnx"
DESCRIPTOR_SIZE = 128


@dataclass(frozen=True, eq=False)
class Features:
    """A picture's network embedding and SIFT descriptors."""

    embedding: Values
    descriptors: NDArray[np.uint8]
    """(key points, 128)."""


def describe(picture: Pixels, network: bytes) -> Features:
    """Computes the features of one picture."""
    from skimage.feature import SIFT

    session = _session(network)
    batch = np.broadcast_to(picture / np.float32(255), (1, 3, SIDE_PX, SIDE_PX)).copy()
    embedding = session.run(None, {session.get_inputs()[0].name: batch})[0].ravel()
    sift = SIFT(upsampling=1)
    try:
        sift.detect_and_extract(picture)
    except RuntimeError:  # Its way of saying that the picture has no key point.
        return Features(embedding, np.zeros((0, DESCRIPTOR_SIZE), dtype=np.uint8))
    return Features(embedding, np.asarray(sift.descriptors))


def load_network(path: Path | None) -> bytes:
    """An ONNX file as it is, or Inception-v3 exported from its weights or from the model hub."""
    if path and path.suffix.lower() == ".onnx":
        _session(network := path.read_bytes())
        return network
    if path and not path.is_file():
        raise InputError(f"The network file {path.name} does not exist")
    with warnings.catch_warnings(action="ignore"):
        return _export_inception(path)


def _export_inception(weights: Path | None) -> bytes:
    try:
        import timm
        import torch
    except ImportError:
        raise InputError("Inception-v3 needs coread's `train` extra") from None
    source = {"file": str(weights)} if weights else None
    model = timm.create_model(
        NETWORK, pretrained=True, num_classes=0, pretrained_cfg_overlay=source
    )
    # Scaling becomes the first layer, so the exported network takes values from 0 to 1.
    scale = torch.nn.BatchNorm2d(3, eps=1e-12, affine=False)
    scale.running_mean = torch.tensor(model.pretrained_cfg["mean"])
    scale.running_var = torch.tensor(model.pretrained_cfg["std"]) ** 2
    whole, file = torch.nn.Sequential(scale, model).eval(), io.BytesIO()
    torch.onnx.export(whole, (torch.zeros(1, 3, SIDE_PX, SIDE_PX),), file, dynamo=False)
    return file.getvalue()


@lru_cache(maxsize=1)
def _session(network: bytes) -> Any:
    session = open_session(network)
    shapes = [one.shape[1:] for one in session.get_inputs()]
    if shapes != [[3, SIDE_PX, SIDE_PX]] or session.get_inputs()[0].type != "tensor(float)":
        raise InputError(f"The network must take one float image of 3×{SIDE_PX}×{SIDE_PX}")
    return session
