import itertools
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from tiny import FILM_SETTINGS, as_options

from monai_adaseg import demo
from monai_adaseg.cli import _setting, main
from monai_adaseg.engines import trainer
from monai_adaseg.models import SavedModel


def test_help_imports_nothing_heavy():
    code = "import sys, contextlib; from monai_adaseg.cli import main\n"
    code += "with contextlib.suppress(SystemExit): main(['-h'])\n"
    code += "assert not {'torch', 'numpy', 'monai'} & set(sys.modules)"
    assert "predict" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("text", "value"),
    [("a=1e-3", 0.001), ("a=[1, 2.5]", [1, 2.5]), ("a={b: 1e2}", {"b": 100}), ("a=wat", "wat"), ("a=@b", "@b")],
)
def test_settings_are_read_as_people_write_them(text, value):
    assert _setting(text) == ("a", value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--source {empty}", "holds no images"),
        ("--source {missing}", "does not exist"),
        ("--source {unpaired}", "has no mask"),
        ("--source {spines}", "is a volume"),
        ("--target {target}", "--source"),
        ("--source {source} --method constrained", "--target"),
        ("{both} --method constraint", "Did you mean 'constrained'"),
        ("{both} --prior truesize", "Did you mean 'true_size'"),
        ("{both} --preset slow", "fast, paper"),
        ("{both} --set adapt_step=3", "Did you mean 'adapt_steps'"),
        ("{both} --set learning_rate=high", "takes a number"),
        ("{both} --set learning_rate=-1", "learning rate"),
        ("{both} --set class_names=[a,b]", "one name for each"),
        ("{both} --set batch_size=0", "batch size"),
        ("{both} --set architecture=UNot", "Did you mean 'UNet'"),
        ("{both} --set architecture#width=3", "width"),
        ("{both} --set network_def=x", "architecture"),
        ("{both} --set output_dir=x", "--output"),
        ("{both} --method adversarial --prior source", "uses no prior"),
        ("{both} --method distill", "--from"),
        ("{both} --prior table", "--prior-file"),
        ("{both} --prior table --prior-file {reversed}", "is above the upper bound"),
        ("--source {source} --target {target}/images --prior true_size", "has no mask"),
        ("{both} --from {empty}", "not a run folder"),
        ("{both} --from {spine_model}", "is a 3D model"),
        ("{both} --device abacus", "not available"),
    ],
)
def test_bad_input_gets_one_message_before_any_training(
    options, message, films, spines, spine_model, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(trainer, "train_step", lambda *_: pytest.fail("training began"))
    (tmp_path / "empty").mkdir()
    next((shutil.copytree(films / "source", tmp_path / "unpaired") / "labels").iterdir()).unlink()
    (tmp_path / "reversed").write_text("lower,upper,unit\n0.5,0.2,fraction\n")
    places = {name: tmp_path / name for name in ("empty", "missing", "unpaired", "reversed")}
    places |= {"source": films / "source", "target": films / "target", "spines": spines / "source"}
    options = options.replace("{both}", "--source {source} --target {target}").format(**places, spine_model=spine_model)
    assert main(["train", "cxr_lung", "--output", str(tmp_path / "run"), *options.split()]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("adaseg:") == 1
    assert "Traceback" not in error
    assert not (tmp_path / "run").exists()


def test_every_bad_file_is_named_at_once(films, tmp_path, capsys):
    source, target = (shutil.copytree(films / name, tmp_path / name) for name in ("source", "target"))
    spoilt = [sorted(folder.iterdir())[index] for index, folder in enumerate([source / "labels", target / "images"])]
    for path in spoilt:
        path.write_bytes(b"no picture")
    assert main(["train", "cxr_lung", f"--source={source}", f"--target={target}", f"--output={tmp_path}/run"]) == 2
    error = capsys.readouterr().err
    assert all(str(path) in error for path in spoilt)


def test_the_three_commands_in_a_row_are_quiet(films, tmp_path, capfd, recwarn):
    run, masks = tmp_path / "run", tmp_path / "masks"
    folders = [f"--source={films}/source", f"--target={films}/target"]
    assert main(["train", "cxr_lung", *folders, f"--output={run}", *as_options(FILM_SETTINGS)]) == 0
    assert main(["predict", str(run), f"{films}/target/images", f"--output={masks}"]) == 0
    assert main(["evaluate", str(masks), f"{films}/target/labels", f"--output={tmp_path}/scores"]) == 0
    output, log = capfd.readouterr()
    assert output.count("Target annotation") == 2
    assert [line.split()[0] for line in log.splitlines()] == ["Stage", "Stage"]
    assert not [str(each.message) for each in recwarn if not issubclass(each.category, DeprecationWarning)]


@pytest.mark.parametrize("bundle", demo.DEMOS)
def test_the_demo_says_that_its_data_are_synthetic(bundle, tmp_path, capsys, monkeypatch):
    real = demo.train

    def briefly(*arguments, settings, **options):
        return real(
            *arguments, settings={k: 2 if k.endswith("_steps") and v else v for k, v in settings.items()}, **options
        )

    monkeypatch.setattr(demo, "train", briefly)
    monkeypatch.setattr(demo, "CASES", dict.fromkeys(demo.CASES, 2))
    assert main(["demo", bundle, "--output", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("synthetic", "Before adaptation", "After adaptation"))
    assert (tmp_path / "before_after.png").is_file()
    assert main(["demo", bundle, "--output", str(tmp_path)]) == 2


@pytest.mark.parametrize(("values", "status"), [((100,), 0), ((200,), 0), ((1, 4), 2), ((7,), 2)])
def test_a_lone_high_value_is_binary_and_gaps_between_classes_are_refused(values, status, films, tmp_path, capsys):
    source = shutil.copytree(films / "source", tmp_path / "source")
    for path, value in zip(sorted((source / "labels").iterdir()), itertools.cycle(values), strict=False):
        Image.open(path).point(lambda grey, value=value: value * (grey > 0)).save(path)
    options = [f"--source={source}", f"--output={tmp_path}/run", *as_options(FILM_SETTINGS), "--set=class_names=lung"]
    assert main(["train", "cxr_lung", *options]) == status
    if status:
        assert f".png holds {values[-1]}" in capsys.readouterr().err
    else:
        assert SavedModel(tmp_path / "run").class_names == ["background", "lung"]
        assert "adapt_steps has no effect" in capsys.readouterr().err
