"""Running a model in this process, with ONNX Runtime."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
import onnxruntime

from acinar.core.arrays import Floats, Rgb
from acinar.core.errors import EngineError, ModelError
from acinar.core.parallel import core_count
from acinar.core.result import EngineRecord, Precision
from acinar.inference.model import Model

CPU = "CPUExecutionProvider"


class EmbeddedEngine:
    """Each block runs on one thread, so a result does not depend on how many there are."""

    def __init__(self, model: Model, precision: Precision | None = None, threads: int | None = None) -> None:
        self.threads = threads or core_count()
        # Without VNNI, 8-bit products can saturate. The known answer shows that, and floats then take over.
        preferred: list[Precision] = ["int8", "fp32"]
        candidates = [precision] if precision else [p for p in preferred if model.stored_precision(p)]
        for candidate in candidates:
            self._graph = Graph(model.graph(candidate))
            if model.gives_known_answer(self.infer(model.probe()), candidate):
                self.record = EngineRecord(kind="embedded", provider=CPU, precision=candidate)
                return
        raise EngineError(f"On this machine the model fails its known answer as {' and as '.join(candidates)}.")

    def infer(self, pixels: Rgb) -> Floats:
        return self._graph.infer(pixels)

    def for_slide(self) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def close(self) -> None:
        pass


class Graph:
    """An ONNX Runtime session on a graph in served form."""

    def __init__(self, graph: bytes, providers: list[Any] | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # blocks differ in shape, and a plan would be kept for each
        options.log_severity_level = 4
        try:
            self.session = onnxruntime.InferenceSession(graph, options, providers or [CPU], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no base
            raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error
        self._input = self.session.get_inputs()[0]
        if self._input.type != "tensor(uint8)":
            raise ModelError("The graph takes floats, so its manifest must give float_input with a mean and std.")

    def infer(self, pixels: Rgb) -> Floats:
        if self._input.shape[0] == 1 and len(pixels) > 1:  # exported without a batch axis
            return np.concatenate([self.infer(one[None]) for one in pixels])
        try:
            return np.asarray(self.session.run(None, {self._input.name: pixels})[0], np.float32)
        except Exception as error:
            raise EngineError(f"ONNX Runtime failed on pixels of shape {pixels.shape}: {error}") from error
