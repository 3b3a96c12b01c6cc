"""Table 1 and Fig. 2 of Bateson et al. 2019, from water to T2 MRI of the lumbar spine."""

from typing import Any

from runs import Runs, markdown_table, mean_and_spread, options

from monai_adaseg.io import read_table
from monai_adaseg.reporting import draw_dice_curves

# The paper's schedule is about 700,000 steps a stage on these scans.
PAPER_STEPS = {"source_steps": 3000, "adapt_steps": 2000, "val_interval": 1000}
BRIEF_STEPS = {"source_steps": 100, "adapt_steps": 50}


def within(margin: float, **more: Any) -> dict[str, Any]:
    return {"method": "constrained", "prior": "true_size", "settings": {"prior_margin": margin, **more}}


# The title of each row, the run that it starts from, and its other arguments.
ROWS: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "source": ("No adaptation", None, {"method": "source_only"}),
    "adversarial": ("Adversarial", "source", {"method": "adversarial"}),
    "size10": ("Constrained, ±10%", "source", within(0.1)),
    "size50": ("Constrained, ±50%", "source", within(0.5)),
    "size70": ("Constrained, ±70%", "source", within(0.7)),
    "oracle": ("Trained on the target", None, {"method": "source_only", "learn_target": True}),
    "paper_source": ("`paper`, shortened: no adaptation", None, {"method": "source_only", "settings": PAPER_STEPS}),
    "paper_size10": ("`paper`, shortened: ±10%", "paper_source", within(0.1, **PAPER_STEPS)),
    "brief_size10": ("`fast`, cut to 150 steps: ±10%", None, within(0.1, **BRIEF_STEPS)),
}


def main() -> None:
    arguments = options(__doc__, ROWS)
    spine = arguments.data / "spine"
    runs = Runs(arguments, "spine_mri", spine / "wat/train", [spine / "t2/train"], monitor=spine / "t2/train")
    rows, curves = [], {}
    for name in arguments.rows:
        title, start, more = ROWS[name]
        preset = "paper" if name.startswith("paper") else "fast"
        if start:
            runs.train(start, preset=preset, **ROWS[start][2])
        run = runs.train(name, start, preset=preset, **more)
        scores = runs.score(name, spine / "t2/test")
        figures = [mean_and_spread(scores["dice"]), mean_and_spread(scores["hd95"], 1)]
        rows.append([title, run.annotation, *figures, f"{run.minutes:.1f}"])
        history = read_table(run.folder / "history.csv", ["step", "target_dice"])
        if start == "source":
            curves[title] = [(r.number("step"), r.number("target_dice")) for r in history if r.text("target_dice")]
    print(markdown_table(["Model", "Target annotation", "Dice", "HD95, mm", "Minutes"], rows))
    if curves:
        print(draw_dice_curves(curves, arguments.output / "spine_curves.png"))


if __name__ == "__main__":
    main()
