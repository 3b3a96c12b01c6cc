"""Settings that make a run take a moment, and what tests ask of one."""

import torch

STEPS = {"source_steps": 4, "adapt_steps": 4, "regressor_steps": 3, "val_interval": 3}
_NETWORK = {"architecture#channels": [8, 8, 8], "architecture#strides": [2, 2], "architecture#num_res_units": 1}
SPINE_SETTINGS = STEPS | _NETWORK
FILM_SETTINGS = STEPS | _NETWORK | {"image_size": 32, "batch_size": 2}
_ADAIN = {"joint_steps": 2, "distil_steps": 2, "architecture#width": 4, "architecture#depth": 2}


def film_settings(method):
    if method != "adain_kd":
        return FILM_SETTINGS
    return {key: value for key, value in FILM_SETTINGS.items() if key not in [*_NETWORK, "adapt_steps"]} | _ADAIN


def weights(run):
    return torch.load(run / "models/model.pt", weights_only=True)


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def as_options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
