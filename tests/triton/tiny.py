"""Small models with made-up weights: colour in, class out."""

import json

import numpy as np
import onnx
from acinar.inference.model import Model
from onnx import TensorProto, helper, numpy_helper

DESCRIPTION = {
    "name": "tiny",
    "version": "3",
    "backbone": "none",
    "classes": ["benign", "pattern_3", "pattern_4", "pattern_5"],
    "mpp": 1.0,
    "window_px": 64,
    "stride_px": 32,
    "float_input": {"mean": [0.7, 0.5, 0.7], "std": [0.2, 0.2, 0.2]},
}


def window_graph(seed=0, batch="n", side_px=64):
    weights = np.random.default_rng(seed).normal(0, 4, (3, 4)).astype(np.float32)
    nodes = [
        helper.make_node("GlobalAveragePool", ["images"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["colour"]),
        helper.make_node("MatMul", ["colour", "weights"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [batch, 3, side_px, side_px])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 4])],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def window_model(folder, graph=None, **changes):
    """A folder as a user would write it: no hashes and no known answers."""
    folder.mkdir(parents=True)
    onnx.save(graph or window_graph(), folder / "own.onnx")
    manifest = DESCRIPTION | {"files": {"fp32": {"path": "own.onnx"}}} | changes
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Model.load(folder)
