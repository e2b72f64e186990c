"""INT8 graphs, and the gate that any cheaper precision must pass."""

import copy
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from acinar.core.arrays import Floats, Integers, Rgb
from acinar.core.errors import ModelError
from onnx import numpy_helper
from onnxruntime import quantization

from acinar_models.export.first_layer import speed_up_first_layer
from acinar_models.export.last_layer import refit_last_layer

MIN_AGREEMENT = 0.97
_BATCH = 8
# Without VNNI, two products share a 16-bit sum, which 8-bit weights can overflow. These give one answer on every CPU.
_MAX_WEIGHT = 64


def quantised(float_graph: bytes, windows: Rgb) -> bytes:
    """Calibrated on `windows` [n, y, x, 3]. The last layer stays in floats: it is tiny, and its output is the score."""
    with tempfile.TemporaryDirectory() as scratch:
        folded, result = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        folded.write_bytes(float_graph)
        quantization.quant_pre_process(folded, folded, skip_symbolic_shape=True)
        model = onnx.load(folded)
        for number, node in enumerate(model.graph.node):
            node.name = f"{node.op_type}_{number}"
        layers = [number for number, node in enumerate(model.graph.node) if node.op_type in ("Conv", "Gemm", "MatMul")]
        if len(layers) < 2:
            raise ModelError("The graph has too few layers to gain from INT8.")
        floats = copy.deepcopy(model)
        kernels = {model.graph.node[n].input[1] for n in layers[:-1] if model.graph.node[n].op_type == "Conv"}
        for tensor in model.graph.initializer:
            if tensor.name in kernels:
                tensor.CopyFrom(
                    numpy_helper.from_array(_rounded_keeping_sums(numpy_helper.to_array(tensor)), tensor.name)
                )
        logging.disable(logging.WARNING)  # the quantiser advises on the root logger
        try:
            quantization.quantize_static(
                model,
                result,
                _Windows(model.graph.input[0].name, windows),
                nodes_to_quantize=[node.name for node in model.graph.node[layers[0] : layers[-1]]],
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                # The mean of each window's range: single extreme values would waste most of the 256 levels.
                extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
            )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(result)
    speed_up_first_layer(model.graph)
    del model.metadata_props[:], model.graph.value_info[:]
    refit_last_layer(model, floats, floats.graph.node[layers[-1]].name, windows)
    used = {node.domain for node in model.graph.node}
    opsets = [opset for opset in model.opset_import if opset.domain in used]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
    return bytes(model.SerializeToString())


def gated_agreement(
    reference: Callable[[Rgb], Floats], candidate: Callable[[Rgb], Floats], windows: Rgb, class_count: int, what: str
) -> float:
    """The share of `windows` to which both give the same class. Raises if it is under MIN_AGREEMENT."""

    def classes(infer: Callable[[Rgb], Floats]) -> Integers:
        outputs = np.concatenate([infer(windows[start : start + _BATCH]) for start in range(0, len(windows), _BATCH)])
        return np.asarray(outputs[:, :class_count].reshape(len(windows), class_count, -1).mean(axis=2).argmax(axis=1))

    agreement = float(np.mean(classes(reference) == classes(candidate)))
    if agreement < MIN_AGREEMENT:
        raise AgreementError(
            f"The {what} model gives the float model's class on only {agreement:.1%} of {len(windows)} tissue "
            f"windows; {MIN_AGREEMENT:.0%} is required. Serve the float model, or calibrate on more slides."
        )
    return agreement


def _rounded_keeping_sums(weights: Floats) -> Floats:
    """Weights [out, in, y, x] on their INT8 grid, rounded so that each kernel keeps its sum.

    Neighbouring inputs are alike, so an error in the sum shifts every output the same way, and pooling cannot undo it.
    """
    kernels = weights.reshape(*weights.shape[:2], -1).astype(np.float64)
    step = np.maximum(np.abs(kernels).max(axis=(1, 2), keepdims=True), 1e-30) / _MAX_WEIGHT
    levels, remainders = np.divmod((kernels / step).round(6), 1)
    levels += (-remainders).argsort(axis=2).argsort(axis=2) < remainders.sum(axis=2, keepdims=True).round()
    return np.asarray((levels * step).reshape(weights.shape), weights.dtype)


class AgreementError(ModelError):
    """A cheaper precision changes too many answers."""


class _Windows(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, input_name: str, windows: Rgb) -> None:
        self._feeds = ({input_name: window[None]} for window in windows)

    def get_next(self) -> dict[str, Rgb] | None:
        return next(self._feeds, None)
