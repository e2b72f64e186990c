"""Writing a model into a Triton model repository."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acinar.core.errors import ModelError
from acinar.core.files import whole_folder, write_whole
from acinar.core.result import Precision
from acinar.inference.embedded import Graph
from acinar.inference.model import Model
from acinar.inference.shapes import input_shapes
from acinar.inference.triton.identity import served_name
from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

FORMAT_VERSION = 1
GPU_INSTANCES = 2  # on each GPU: one copies while the other computes
_ANY = -1
_OUTPUT_TYPES = {"tensor(float)": "TYPE_FP32", "tensor(float16)": "TYPE_FP16", "tensor(double)": "TYPE_FP64"}


def add_for_cpu(repository: Path, model: Model, precision: Precision, instances: int) -> Path:
    """One thread for each instance, as in the embedded engine, so that both give the same numbers."""
    config = _config(model, precision) | {"backend": "onnxruntime", "platform": "onnxruntime_onnx"}
    config["instance_group"] = [{"kind": "KIND_CPU", "count": instances}]
    parameters = {"intra_op_thread_count": "1", "enable_mem_pattern": "0"}
    return _write(repository, model, config, parameters, "model.onnx", model.graph(precision))


def add_for_gpu(repository: Path, model: Model, plan: bytes | None = None) -> Path:
    """FP16 on ONNX Runtime, or a TensorRT `plan` built from it."""
    config = _config(model, "fp16") | {"instance_group": [{"kind": "KIND_GPU", "count": GPU_INSTANCES}]}
    if plan:
        return _write(
            repository, model, config | {"backend": "tensorrt", "platform": "tensorrt_plan"}, {}, "model.plan", plan
        )
    config |= {"backend": "onnxruntime", "platform": "onnxruntime_onnx"}
    parameters = {"cudnn_conv_algo_search": "1", "enable_mem_pattern": "0"}  # 1 is heuristic: blocks differ in shape
    return _write(repository, model, config, parameters, "model.onnx", model.graph("fp16"))


def _config(model: Model, precision: Precision) -> dict[str, Any]:
    """From the manifest, and checked against the graph: not every backend checks."""
    manifest, graph = model.manifest, Graph(model.graph(precision))
    pixels, scores = graph.session.get_inputs()[0], graph.session.get_outputs()[0]
    batched = pixels.shape[:1] != [1]
    side = _ANY if manifest.dense else manifest.window_px
    input_dims = [_ANY if batched else 1, side, side, 3]
    output_dims = [input_dims[0], manifest.output_channels, *([_ANY, _ANY] if manifest.dense else [])]
    _check_dims("input", pixels.shape, input_dims)
    _check_dims("output", scores.shape, output_dims)
    if scores.type not in _OUTPUT_TYPES:
        raise ModelError(f"The graph gives {scores.type}, but scores must be floats.")
    model.answer_of(graph.infer(model.probe()))

    shapes, first = input_shapes(manifest, batched=batched), int(batched)  # Triton leaves out an axis that it batches
    warm_up = {"data_type": "TYPE_UINT8", "dims": list(shapes.usual[first:]), "random_data": True}
    return {
        "name": served_name(model, precision),
        "max_batch_size": shapes.largest[0] if batched else 0,
        "input": [{"name": pixels.name, "data_type": "TYPE_UINT8", "dims": input_dims[first:]}],
        "output": [{"name": scores.name, "data_type": _OUTPUT_TYPES[scores.type], "dims": output_dims[first:]}],
        "model_warmup": [{"name": "usual", "batch_size": 1, "inputs": {pixels.name: warm_up}}],
    } | ({"dynamic_batching": {}} if batched else {})


def _check_dims(what: str, found: Sequence[int | str | None], needed: Sequence[int]) -> None:
    fixed = [dim if isinstance(dim, int) else _ANY for dim in found]
    if len(fixed) != len(needed) or any(dim not in (_ANY, need) for dim, need in zip(fixed, needed, strict=True)):
        raise ModelError(f"The graph's {what} has shape {fixed}, but its manifest needs {needed}; {_ANY} is any size.")


def _write(
    repository: Path, model: Model, config: dict[str, Any], parameters: dict[str, str], file_name: str, weights: bytes
) -> Path:
    own = {"acinar_format_version": str(FORMAT_VERSION), "acinar_sha256": hashlib.sha256(weights).hexdigest()}
    stated = model.manifest.version
    version = int(stated) if stated.isdecimal() and 0 < int(stated) < 2**63 else 1  # Triton's are whole numbers
    config = config | {
        "parameters": {key: {"string_value": value} for key, value in (parameters | own).items()},
        "version_policy": {"specific": {"versions": [version]}},
    }
    folder: Path = repository / config["name"]
    with whole_folder(folder) as draft:
        write_whole(draft / "config.pbtxt", text_format.MessageToString(json_format.ParseDict(config, ModelConfig())))
        write_whole(draft / str(version) / file_name, weights)
    return folder
