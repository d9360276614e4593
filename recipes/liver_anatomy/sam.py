"""Segment Anything 2.1, at half its usual size, on the slices of a CT."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional

from pipelines.arrays import Values

_NAME = "facebook/sam2.1-hiera-small"
_SIDE = 512
_WINDOW_HU = (-100, 230)


@cache
def _model() -> Any:
    from transformers import Sam2Config, Sam2Model

    config = Sam2Config.from_pretrained(_NAME)
    config.vision_config.backbone_feature_sizes = [[_SIDE // step] * 2 for step in (4, 8, 16)]
    config.prompt_encoder_config.image_size = _SIDE
    return Sam2Model.from_pretrained(_NAME, config=config).eval()


@torch.no_grad()
def embeddings(hu: Values, kept: Path) -> Any:
    """The encoding of each slice. It is the slow part, so it is kept in a file."""
    if not kept.exists():
        low, high = _WINDOW_HU
        encoded = []
        for plane in torch.tensor(hu):
            image = functional.interpolate(plane[None, None], size=_SIDE, mode="bicubic")
            image = (((image - low) / (high - low)).clamp(0, 1) - 0.45) / 0.225
            with torch.autocast("cpu", torch.bfloat16):
                encoded.append(_model().get_image_embeddings(image.repeat(1, 3, 1, 1)))
        torch.save(encoded, kept)
    return torch.load(kept, weights_only=True)


@torch.no_grad()
def logits(embedding: Any, side: int, box: ArrayLike, inside: ArrayLike) -> Values:
    """What a box (left, top, right, bottom) and points (x, y) in it select, on a square slice."""
    scale = _SIDE / side
    prompts = {"input_boxes": torch.tensor(np.float32(box) * scale)[None, None]}
    if np.size(inside):
        points = torch.tensor(np.float32(inside) * scale)[None, None]
        prompts |= {"input_points": points, "input_labels": torch.ones(points.shape[:3]).long()}
    with torch.autocast("cpu", torch.bfloat16):
        found = _model()(image_embeddings=embedding, multimask_output=False, **prompts)
    whole = functional.interpolate(found.pred_masks[0].float(), size=side, mode="bilinear")
    return np.asarray(whole[0, 0])
