"""Drawing augmented training batches. Batch n depends on the seed and n alone, so a resumed run sees the same data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from acinar.core.arrays import Floats, Integers
from numpy.random import Generator

from acinar_models.datasets import augment
from acinar_models.datasets.region import Region
from acinar_models.recipe import Recipe


class Batches:
    def __init__(self, regions: Sequence[Region], recipe: Recipe) -> None:
        self._regions, self._recipe = regions, recipe
        self._windows = np.concatenate([region.windows for region in regions])
        self._owners = np.repeat(np.arange(len(regions)), [len(region.windows) for region in regions])
        groups = [regions[owner].group for owner in self._owners.tolist()]
        self._cumulative_chance = np.cumsum(window_chances(self._windows[:, 2], groups, recipe.class_weight_power))

    def __len__(self) -> int:
        return self._recipe.steps

    def __getitem__(self, step: int) -> list[Floats]:
        """Pieces [n, y, x, 3], their labels [n, y, x], and any guides [n, channel, cell y, cell x]."""
        random = np.random.default_rng([self._recipe.seed, step])
        pieces = [self._piece(random) for _ in range(self._recipe.batch_pieces)]
        return [np.stack(part) for part in zip(*pieces, strict=True)]

    def _piece(self, random: Generator) -> list[Floats]:
        recipe, other_stain = self._recipe, self._draw(random)[0].stain
        region, centre = self._draw(random)
        pixels = region.pixels()
        slack_px = max(min(recipe.window_px, *pixels.shape[:2]) - recipe.input_piece_px, 0) / 2 + 12
        centre = centre + random.uniform(-slack_px, slack_px, 2)
        placing = augment.random_placing(centre, recipe.input_piece_px, random)
        rgb, labels = augment.placed_piece(pixels, placing, recipe.input_piece_px)
        if random.random() < recipe.outline_chance:
            augment.cut_outline(rgb, labels, random)
        rgb = augment.restained(rgb, region.stain, other_stain, recipe.colour_strength, random)
        piece = [augment.rescanned(rgb, random), labels]
        if region.guide:
            guide = np.load(region.guide, mmap_mode="r")
            piece.append(augment.placed_cells(guide, placing, recipe.input_piece_px, recipe.cell_px))
        return piece

    def _draw(self, random: Generator) -> tuple[Region, Integers]:
        index = np.searchsorted(self._cumulative_chance, random.random() * self._cumulative_chance[-1])
        return self._regions[self._owners[index]], self._windows[index, :2]


def window_chances(classes: Integers, groups: Sequence[str], class_weight_power: float) -> Floats:
    """Class weights as chances of being drawn. Within a class, a slide counts by the root of its size."""
    keys = list(zip(groups, classes.tolist(), strict=True))
    sizes = Counter(keys)
    weights = np.array([sizes[key] for key in keys]) ** -0.5
    class_totals = np.bincount(classes, weights)
    chances = weights * class_totals[classes] ** -class_weight_power
    return np.asarray(chances / chances.sum())
