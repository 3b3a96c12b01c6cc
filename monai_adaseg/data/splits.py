"""Holding out validation cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_adaseg.errors import InputError


def split_cases(
    cases: Sequence[dict[str, Any]], fraction: float, seed: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Split cases into (training, validation), each in the given order.

    All cases of a patient go to one side. Validation gets as near to ``fraction`` of the cases as whole patients
    allow, and at least one patient if ``fraction`` is not zero; but one patient always stays for training.
    """
    if not 0 <= fraction < 1:
        raise InputError(f"The validation fraction is {fraction}. It must be at least 0 and below 1.")
    patients: dict[tuple[bool, str], list[int]] = {}
    for index, case in sorted(enumerate(cases), key=lambda item: item[1]["name"]):
        patients.setdefault((not case.get("patient"), case.get("patient") or case["name"]), []).append(index)
    groups = list(patients.values())
    wanted = fraction * len(cases)
    chosen: list[list[int]] = []
    count = 0
    for group in (groups[index] for index in np.random.default_rng(seed).permutation(len(groups))):
        if len(chosen) < len(groups) - 1 and count + len(group) / 2 <= wanted:
            chosen.append(group)
            count += len(group)
    if not chosen and fraction and len(groups) > 1:
        smallest = [group for group in groups if len(group) == min(map(len, groups))]
        chosen = [smallest[np.random.default_rng(seed).integers(len(smallest))]]
    held_out = {index for group in chosen for index in group}
    training = [case for index, case in enumerate(cases) if index not in held_out]
    return training, [cases[index] for index in sorted(held_out)]
