"""From a PyTorch checkpoint to ONNX. Only tensors are read: the network's code comes from timm."""

from pathlib import Path

import timm
import torch
from acinar.core.errors import ModelError
from acinar.inference.manifest import Manifest
from onnx import ModelProto
from safetensors.torch import load_file
from torch import Tensor

from acinar_models.export.from_torch import traced

_NESTS = ("state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning


def checkpoint_graph(path: Path, manifest: Manifest) -> ModelProto:
    """A timm classifier named by the manifest's `backbone`, from float windows to [n, class]."""
    # Guessing the normalisation would give a model that runs, and grades wrongly.
    if manifest.dense or manifest.float_input is None or manifest.float_input.layout != "NCHW":
        raise ModelError(
            "For a checkpoint, the manifest needs float_input with the training mean and std, and no dense."
        )
    if not timm.is_model(manifest.backbone):
        raise ModelError(
            f"timm has no backbone named {manifest.backbone!r}. Export the network to ONNX, and give that."
        )
    state = _tensors_in(path)
    network = timm.create_model(manifest.backbone, pretrained=False, num_classes=len(manifest.classes))
    example = torch.zeros(2, 3, manifest.window_px, manifest.window_px)
    try:
        network.load_state_dict(state)
        network.eval()(example)
    except (RuntimeError, AssertionError) as error:
        raise ModelError(
            f"{path} does not fit {manifest.backbone} with {len(manifest.classes)} classes on windows of "
            f"{manifest.window_px} px: {' '.join(str(error).split())[:300]}"
        ) from error
    return traced(network, example, {0: "batch"})


def _tensors_in(path: Path) -> dict[str, Tensor]:
    try:
        is_safetensors = path.suffix.lower() == ".safetensors"
        state = load_file(path) if is_safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise anything
        raise ModelError(
            f"{path} is no checkpoint of plain tensors, and pickled code is never run. "
            "Save it with torch.save(model.state_dict(), path), or export it to ONNX."
        ) from error
    for key in _NESTS:
        if isinstance(state, dict) and isinstance(state.get(key), dict):
            state = state[key]
    if not (isinstance(state, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items())):
        raise ModelError(f"{path} holds no state dict, at its top or under {', '.join(_NESTS)}.")
    while state and (prefix := next((p for p in _WRAPPERS if all(name.startswith(p) for name in state)), None)):
        state = {name.removeprefix(prefix): tensor for name, tensor in state.items()}
    return dict(state)
