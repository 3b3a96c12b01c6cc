"""Two gloo processes on loopback. Run as a script, this file is one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from tiny import film_settings

import monai_adaseg as ada
from monai_adaseg.engines import replay
from monai_adaseg.inference import InferencePipeline

METHODS = ["constrained", "adversarial", "self_training", "adain_kd", "entropy"]


def work(films, output, rank):
    dist.init_process_group("gloo", f"file://{output}/meeting", rank=rank, world_size=2)
    real_step, real_infer, seen, inferred = replay.train_step, InferencePipeline.infer, {}, []

    def step(method, optimizers, batch, *rest):
        terms = real_step(method, optimizers, batch, *rest)
        seen[name] = {"image": batch["source"]["image"], "weights": [p.detach() for p in method.parameters()]}
        return terms

    replay.train_step = step
    for name in METHODS:
        settings = film_settings(name)
        ada.train("cxr_lung", output / name, films / "source", films / "target", method=name, settings=settings)
    torch.save(seen, output / f"seen{rank}.pt")
    InferencePipeline.infer = lambda self, case: inferred.append(case["name"]) or real_infer(self, case)
    ada.predict(output / METHODS[-1], films / "source/images", output / "masks")
    (output / f"inferred{rank}.json").write_text(json.dumps(inferred))
    dist.destroy_process_group()


def test_ranks_see_other_images_keep_equal_weights_and_share_the_files(films, tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    ranks = [subprocess.Popen([sys.executable, __file__, films, tmp_path, rank], env=environment) for rank in "01"]
    try:
        assert [process.wait(240) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
    first, second = (torch.load(tmp_path / f"seen{rank}.pt") for rank in "01")
    for name in METHODS:
        assert not torch.equal(first[name]["image"], second[name]["image"])
        assert all(map(torch.equal, first[name]["weights"], second[name]["weights"], strict=True)), name
    shares = [json.loads((tmp_path / f"inferred{rank}.json").read_text()) for rank in "01"]
    names = sorted(path.stem for path in (films / "source/images").iterdir())
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == names
    assert len((tmp_path / "masks/cases.csv").read_text().splitlines()) == 1 + len(names)


if __name__ == "__main__":
    work(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
