"""Splitting by patient, or by slide where the patient is not known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from acinar.core.errors import InputError

from acinar_models.datasets.item import Item


def with_patients(items: Sequence[Item]) -> list[Item]:
    """A patch gets the patient that another table gives for its slide."""
    patients = {item.slide_id.casefold(): item.patient_id for item in items if item.patient_id}
    return [replace(item, patient_id=item.patient_id or patients.get(item.slide_id.casefold(), "")) for item in items]


def assign_folds(items: Sequence[Item], fold_count: int, seed: int) -> list[Item]:
    """Folds given in a table are kept. Other groups are dealt out so that each grade or label is spread evenly."""
    items = with_patients(items)
    members: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        members[item.group].append(item)
    folds: dict[str, int | None] = {}
    waiting = []
    for group, own in members.items():
        given = {item.fold for item in own} - {None}
        if len(given) > 1 and fold_count:
            raise InputError(f"The patient or slide of {own[0].image.name} is in more than one fold.")
        if not fold_count or all(item.train_only for item in own):
            folds[group] = None
        elif given:
            folds[group] = given.pop()
        else:
            waiting.append(group)
    numbers = sorted({fold for fold in folds.values() if fold is not None})
    numbers = numbers if len(numbers) > 1 else list(range(fold_count))
    np.random.default_rng(seed).shuffle(waiting)
    waiting.sort(key=lambda group: Counter(f"{i.grade_group} {i.label}" for i in members[group]).most_common(1)[0][0])
    folds |= {group: numbers[position % len(numbers)] for position, group in enumerate(waiting)}
    return [replace(item, fold=folds[item.group]) for item in items]
