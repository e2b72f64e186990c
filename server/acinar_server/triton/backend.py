"""Stands in for the ONNX Runtime backend, which NVIDIA's wheel lacks. Runs inside Triton, without Acinar."""

import hashlib
import json
from pathlib import Path
from typing import Any

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        parameters = {key: value["string_value"] for key, value in config["parameters"].items()}
        graph = Path(triton.get_model_dir(), "model.onnx").read_bytes()
        if parameters.get("acinar_sha256") not in (None, hashlib.sha256(graph).hexdigest()):
            raise ValueError("model.onnx does not match the hash in config.pbtxt. Export the model again.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(parameters.get("intra_op_thread_count", "0"))
        options.enable_mem_pattern = parameters.get("enable_mem_pattern") != "0"
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._outputs = [output["name"] for output in config["output"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]  # a CPU gains nothing from joining them

    def _answer(self, request: Any) -> Any:
        try:
            outputs = self._session.run(self._outputs, {each.name(): each.as_numpy() for each in request.inputs()})
        except Exception as error:  # one bad request must not fail the others of its batch
            return triton.InferenceResponse(error=triton.TritonError(str(error)))
        return triton.InferenceResponse([triton.Tensor(*named) for named in zip(self._outputs, outputs, strict=True)])
