"""A loss for coarse labels: a cancer outline also holds stroma, so only its average has to look like cancer."""

import torch
from acinar.core.patterns import pattern_of_class
from torch import Tensor
from torch.nn import functional

from acinar_models.recipe import Recipe


def soft_targets(recipe: Recipe) -> Tensor:
    """Row c is the target for class c. Most of the doubt goes to the neighbouring Gleason pattern."""
    patterns = [pattern_of_class(name) for name in recipe.classes]
    doubt = torch.tensor([[4.0 if a and b and abs(a - b) == 1 else 1.0 for b in patterns] for a in patterns])
    doubt.fill_diagonal_(0)
    doubt *= recipe.smoothing / doubt.sum(dim=1).max()
    return doubt + torch.diag(1 - doubt.sum(dim=1))


def coarse_label_loss(logits: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """`logits` are [piece, class, cell y, cell x] and `labels` are [piece, y, x]."""
    classes = torch.arange(len(recipe.classes), device=labels.device)
    thinned = labels[:, None, 2::4, 2::4] == classes[:, None, None]
    shares = functional.adaptive_avg_pool2d(thinned.float(), (logits.shape[2], logits.shape[3])).flatten(2)
    cells, areas = logits.flatten(2), shares.sum(dim=2)
    targets = soft_targets(recipe).to(logits.device)
    pooled = torch.einsum("nlc,nkc->nlk", shares, cells) / areas[..., None].clamp(min=1e-3)
    loss = (-(targets * pooled.log_softmax(dim=2)).sum(dim=2) * areas).sum()
    return loss / areas.sum().clamp(min=1)
