"""A loss for coarse labels: a cancer outline also holds stroma, so only its average has to look like cancer."""

import torch
from acinar.core.patterns import pattern_of_class
from torch import Tensor
from torch.nn import functional

from acinar_models.datasets.region import ANNOTATED_GLASS
from acinar_models.recipe import Recipe

_TEMPERATURE = 2
_FEATURE_WEIGHT = 1.5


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


def guided_loss(outputs: Tensor, labels: Tensor, guides: Tensor, recipe: Recipe) -> Tensor:
    """Half the labels and half the teacher's scores for the piece, and the teacher's features for each cell.

    The teacher saw the tissue as scanned, so its features also ask that colour make no difference.
    """
    classes = len(recipe.classes)
    tissue = functional.avg_pool2d((labels[:, None] < ANNOTATED_GLASS).float(), recipe.cell_px)
    areas = tissue.sum(dim=(2, 3))
    own, taught = (
        ((cells[:, :classes] * tissue).sum(dim=(2, 3)) / areas.clamp(min=1e-3) / _TEMPERATURE).log_softmax(dim=1)
        for cells in (outputs, guides)
    )
    scores = (functional.kl_div(own, taught, reduction="none", log_target=True) * areas).sum() * _TEMPERATURE**2
    features = ((outputs - guides)[:, classes:] ** 2 * tissue).mean(dim=1).sum()
    from_teacher = (scores / 2 + _FEATURE_WEIGHT * features) / areas.sum().clamp(min=1)
    return coarse_label_loss(outputs[:, :classes], labels, recipe) / 2 + from_teacher
