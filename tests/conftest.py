import pytest
from tiny import FILM_SETTINGS, SPINE_SETTINGS

import monai_adaseg as ada
from monai_adaseg.data.phantoms import write_chest_phantoms, write_spine_phantoms


@pytest.fixture(scope="session")
def spines(tmp_path_factory):
    """Labelled folders ``source`` and ``target`` of small volumes. Tests must not change them."""
    folder = tmp_path_factory.mktemp("spines")
    for seed, (name, contrast) in enumerate({"source": "water", "target": "in_phase"}.items()):
        write_spine_phantoms(folder / name, 4 - seed, contrast, seed, shape=(8, 24, 48), spacing=(8, 5, 5))
    return folder


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    """Likewise, of small pictures."""
    folder = tmp_path_factory.mktemp("films")
    for seed, (name, kind) in enumerate({"source": "normal", "target": "abnormal"}.items()):
        write_chest_phantoms(folder / name, 6 - 2 * seed, kind, seed, shape=(60, 68))
    return folder


@pytest.fixture(scope="session")
def film_model(tmp_path_factory, films):
    """A run that has learnt the source's lungs."""
    folder = tmp_path_factory.mktemp("film_model") / "run"
    settings = FILM_SETTINGS | {"source_steps": 120, "learning_rate": 0.02, "source_augmentations": []}
    ada.train("cxr_lung", folder, films / "source", settings=settings)
    return folder


@pytest.fixture(scope="session")
def spine_model(tmp_path_factory, spines):
    """A run that has learnt the source's discs, on windows much smaller than a scan."""
    folder = tmp_path_factory.mktemp("spine_model") / "run"
    settings = {"source_steps": 150, "learning_rate": 0.02, "window": [8, 16, 16], "source_augmentations": []}
    ada.train(
        "spine_mri",
        folder,
        spines / "source",
        settings=SPINE_SETTINGS | settings | {"batch_size": 4, "class_augmentations": []},
    )
    return folder
