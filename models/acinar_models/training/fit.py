"""The training loop, with checkpoints."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from acinar.core.files import write_whole
from acinar.core.parallel import core_count
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from acinar_models.datasets.batches import Batches
from acinar_models.datasets.region import Region
from acinar_models.recipe import Recipe
from acinar_models.training.loss import coarse_label_loss
from acinar_models.training.network import CellClassifier, best_device

CHECKPOINT_STEPS = 100


def fit(
    start: CellClassifier,
    regions: Sequence[Region],
    recipe: Recipe,
    checkpoint: Path,
    on_step: Callable[[int, float], None],
) -> CellClassifier:
    """Train a copy of `start`, or go on from `checkpoint`. Returns the running average of the weights."""
    device, network = best_device(), copy.deepcopy(start)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.freeze_early_stages()
    averaging = get_ema_multi_avg_fn(max(0, 1 - 8 / recipe.steps))
    average = AveragedModel(network, multi_avg_fn=averaging, use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    parts: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    first_step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        first_step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    steps = range(first_step, recipe.steps)
    workers = core_count() // 2 if device.type == "cuda" else 0
    batches: Any = Batches(regions, recipe)
    loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers)
    for step, (pieces, labels) in zip(steps, loader, strict=True):
        optimiser.param_groups[0]["lr"] = _learning_rate(step, recipe)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
            logits = _mosaic_logits(network, pieces.to(device)) if recipe.dense else network(pieces.to(device))
        loss = coarse_label_loss(logits.float(), labels.to(device), recipe)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        average.update_parameters(network)
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == recipe.steps:
            state = io.BytesIO()
            torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, state)
            write_whole(checkpoint, state.getvalue())
        on_step(step + 1, loss.item())
    network.load_state_dict(average.module.state_dict())
    return network.cpu().eval()


def _mosaic_logits(network: CellClassifier, pieces: Tensor) -> Tensor:
    """Run pieces joined two by two, so that cells have neighbours of other classes, as they do on a slide."""
    side = pieces.shape[1]
    mosaics = pieces.view(-1, 2, 2, side, side, 3).transpose(2, 3).reshape(-1, 2 * side, 2 * side, 3)
    logits: Tensor = network(mosaics)
    classes, cells = logits.shape[1], logits.shape[2] // 2
    return logits.reshape(-1, classes, 2, cells, 2, cells).permute(0, 2, 4, 1, 3, 5).reshape(-1, classes, cells, cells)


def _learning_rate(step: int, recipe: Recipe) -> float:
    done = (step + 1) / recipe.steps
    return recipe.learning_rate * min(1, done / 0.04) * (0.05 + 0.475 * (1 + math.cos(math.pi * done)))


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
