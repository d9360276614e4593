"""Refits a saved network's judgement of whether there is a lesion, but not its outlines."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from sklearn.linear_model import LogisticRegression

from pipelines.learning.onnx_session import open_session
from recipes.growing.unet import PRESENCE_OFFSET, PRESENCE_SCALE, Example


def refit(path: Path, examples: Iterable[Example]) -> None:
    """Replaces the last layer of `presence` by a logistic regression on that layer's inputs."""
    model = onnx.load(path)
    (layer,) = (node for node in model.graph.node if node.op_type == "Gemm")
    pooled, weight, bias = layer.input
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(pooled))
    session = open_session(model.SerializeToString())
    model.graph.output.pop()
    features, present = [], []
    for channels, lesion in examples:
        features.append(session.run([pooled], {"channels": channels[None]})[0][0])
        present.append(lesion.any())
    fitted = LogisticRegression(max_iter=2000).fit(features, present)
    values = {weight: fitted.coef_, bias: fitted.intercept_ - PRESENCE_OFFSET}
    for stored in model.graph.initializer:
        if stored.name in values:
            scaled = (values[stored.name] / PRESENCE_SCALE).astype(np.float32)
            stored.CopyFrom(onnx.numpy_helper.from_array(scaled, stored.name))
    onnx.save(model, path)
