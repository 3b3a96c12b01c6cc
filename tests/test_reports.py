import base64
import csv
import gc
import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
import weakref

import nibabel
import numpy as np
import pytest
import torch
from image_files import save_series
from monai.data import MetaTensor
from PIL import Image
from tiny import FILM_SETTINGS, SPINE_SETTINGS

import monai_adaseg as ada
from monai_adaseg.reporting import charts, prediction_report, report_path
from monai_adaseg.reporting.page import MOST_SHOWN
from monai_adaseg.reporting.prediction_report import PredictionReport
from monai_adaseg.reporting.thumbnails import make_thumbnails
from monai_adaseg.reporting.views import choose_views

MARKUP = "<img src=x onerror=alert(1)> {{ 7*7 }} \"&amp;'"


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page.read_text("utf-8"), re.DOTALL)[1]


def cards(page):
    """For each case shown, in order: its text, its images and its mask layers."""
    found = {}
    for name, card in re.findall("<h3>(.*?)</h3>(.*?)</article>", page.read_text("utf-8"), re.DOTALL):
        images, layers = (
            [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(f'{kind};base64,(.*?)"', card)]
            for kind in ("jpeg", "png")
        )
        found[html.unescape(name)] = " ".join(html.unescape(re.sub("<.*?>", " ", card)).split()), images, layers
    return found


def covered(layer):
    return np.asarray(layer.convert("RGBA"))[..., 3] > 0


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def tensor(array, affine=None):
    return MetaTensor(torch.tensor(np.array(array))[None], torch.tensor(np.eye(4) if affine is None else affine))


@pytest.fixture
def images(films, tmp_path):
    return shutil.copytree(films / "source/images", tmp_path / "images")


@pytest.mark.parametrize("seed", range(6))
def test_three_planes_are_the_right_way_up_whatever_the_grids(seed):
    random = np.random.default_rng(seed)

    def stored(array, spacing):
        order = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
        volume = nibabel.Nifti1Image(array, np.diag([*spacing, 1])).as_reoriented(order)
        return tensor(volume.get_fdata(), volume.affine)

    image = np.zeros((8, 8, 8))  # 32 mm across, 16 from back to front, 64 from foot to head
    image[6:, 6:, 6:] = 1  # at the patient's right, front and head
    mask = image.repeat(2, 0).repeat(3, 2)
    thumbnails = make_thumbnails(choose_views(stored(image, [4, 2, 8]), [stored(mask, [2, 2, 8 / 3])]))
    sizes = {"sagittal": (64, 256), "coronal": (128, 256), "axial": (128, 64)}
    assert {each.plane: each.image.size for each in thumbnails} == sizes
    for each in thumbnails:
        top_left = np.zeros(each.image.size[::-1], bool)
        top_left[: each.image.height // 4, : each.image.width // 4] = True
        np.testing.assert_array_equal(covered(each.overlay(0)), top_left)
        assert np.mean((np.asarray(each.image) > 127) == top_left) > 0.99


def test_predictions_show_the_doubtful_first_with_their_own_masks(film_model, images, tmp_path):
    Image.fromarray(np.tile(np.arange(100, dtype=np.uint8), (50, 1))).save(images / "zz.png")
    (images / "cut.png").write_bytes(b"")
    ada.predict(film_model, images, tmp_path / "out")
    page, rows = tmp_path / "out/report.html", table(tmp_path / "out/cases.csv")
    rows = {row["mask"][6:-4]: row for row in rows if row["mask"]}
    shown = cards(page)
    assert set(shown) == set(rows)
    order = [(rows[name]["flag"] == "no", float(rows[name]["confidence"])) for name in shown]
    assert order == sorted(order)
    assert {rows[name]["flag"] for name in shown} == {"yes", "no"}
    assert f"Flagged: {rows['zz']['why']}" in shown["zz"][0]
    assert shown["zz"][1][0].size == (256, 128)
    for name, (_, _, (layer,)) in shown.items():
        mask = Image.open(tmp_path / "out" / rows[name]["mask"]).resize(layer.size, Image.Resampling.NEAREST)
        np.testing.assert_array_equal(covered(layer), np.asarray(mask) > 0)
    assert "cut.png is empty" in section(page, "failures")
    assert "Target annotation used: none" in page.read_text("utf-8")


def test_a_resumed_job_reads_only_what_it_shows_and_gives_the_same_page(film_model, images, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_report, "MOST_SHOWN", 2)
    ada.predict(film_model, images, tmp_path / "whole")
    read, source_of = [], prediction_report.source_of
    monkeypatch.setattr(prediction_report, "source_of", lambda path, mask: read.append(path) or source_of(path, mask))
    ada.predict(film_model, sorted(images.iterdir())[:3], tmp_path / "parts")
    assert read == []
    for _ in range(2):
        read.clear()
        ada.predict(film_model, images, tmp_path / "parts")
        assert (tmp_path / "parts/report.html").read_bytes() == (tmp_path / "whole/report.html").read_bytes()
    assert read == [str(images / f"{name}.png") for name in cards(tmp_path / "parts/report.html")]

    os.remove(read[0])
    ada.predict(film_model, images, tmp_path / "parts")
    (text, (image,), (layer,)), _ = cards(tmp_path / "parts/report.html").values()
    assert ("not found" in text, np.asarray(image).any(), covered(layer).any()) == (True, False, True)


def test_a_dicom_series_is_found_again_and_its_patient_is_not_shown(spine_model, spines, tmp_path):
    scan = nibabel.load(spines / "source/images/phantom_00.nii.gz")
    array = (1000 * scan.get_fdata() / scan.get_fdata().max()).astype(np.int16)
    save_series(tmp_path / "scan", array, scan.affine, PatientName="Secret^Name", PatientID="SECRET7")
    pages = []
    for _ in range(2):
        ada.predict(spine_model, tmp_path / "scan", tmp_path / "out")
        pages.append((tmp_path / "out/report.html").read_text("utf-8"))
    assert pages[0] == pages[1]
    assert not re.search(r"Secret\^|SECRET7", pages[0])
    ada.evaluate(tmp_path / "out", tmp_path / "out/masks", tmp_path / "scores")
    ((text, pictures, _),) = cards(tmp_path / "scores/report.html").values()
    assert text.startswith("sagittal coronal axial Dice 1.000.")
    assert all(np.asarray(each).std() > 10 for each in pictures)


def test_evaluation_shows_the_worst_first_and_leaves_other_reports_alone(film_model, films, images, tmp_path):
    out, labels = tmp_path / "out", shutil.copytree(films / "source/labels", tmp_path / "labels")
    (labels / "phantom_01.png").write_bytes(b"")
    ada.predict(film_model, images, out)
    predicted = (out / "report.html").read_bytes()
    (out / "report-evaluate.html").write_text("mine")
    for _ in range(2):
        ada.evaluate(out, labels, out)
    page = report_path(out, "evaluate")
    assert sorted(path.name for path in out.glob("*.html")) == [page.name, "report-evaluate.html", "report.html"]
    assert ((out / "report.html").read_bytes(), (out / "report-evaluate.html").read_text()) == (predicted, "mine")
    dice = {row["case"]: float(row["dice"]) for row in table(out / "scores.csv") if row["dice"]}
    assert list(cards(page)) == sorted(dice, key=dice.get)
    for name, (text, (image,), _) in cards(page).items():
        assert f"Dice {dice[name]:.3f}" in text
        film = Image.open(images / f"{name}.png").resize(image.size)
        assert np.corrcoef(np.ravel(film), np.ravel(image))[0, 1] > 0.98
    assert "phantom_01.png is empty" in section(page, "failures")


def test_a_users_own_report_survives_predict(film_model, images, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    ada.predict(film_model, images, tmp_path, overwrite=True)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert len(cards(tmp_path / "report-predict.html")) == 6


def test_predict_and_evaluate_need_no_matplotlib(film_model, films, images, tmp_path, monkeypatch):
    for name in ["matplotlib", *(name for name in sys.modules if name.startswith("matplotlib."))]:
        monkeypatch.setitem(sys.modules, name, None)
    ada.evaluate(ada.predict(film_model, images, tmp_path / "out").folder, films / "source/labels", tmp_path / "out")
    assert [len(cards(page)) for page in (tmp_path / "out").glob("*.html")] == [6, 6]


def test_bare_masks_are_drawn_alone(tmp_path):
    label = np.zeros((64, 128), np.uint8)
    label[8:24, 16:48] = 255
    for folder, mask in {"labels": label, "masks": np.roll(label, 64, 1)}.items():
        (tmp_path / folder).mkdir()
        Image.fromarray(mask).save(tmp_path / folder / "b.png")
        Image.fromarray(mask * 0).save(tmp_path / folder / "a.png")
    ada.evaluate(tmp_path / "masks", tmp_path / "labels", tmp_path / "out")
    (text, (image,), (layer,)), (empty, *_) = cards(tmp_path / "out/report.html").values()
    assert (text, empty, np.asarray(image).any()) == ("Dice 0.000.", "Both masks are empty.", False)
    expected = np.zeros((128, 256), bool)
    expected[16:48, 32:96] = expected[16:48, 160:224] = True
    expected[17:47, 33:95] = False  # the label is an outline
    np.testing.assert_array_equal(covered(layer), expected)


def test_training_shows_before_and_after_for_each_class(tmp_path, spines):
    source = shutil.copytree(spines / "source", tmp_path / "source")
    for path in (source / "labels").iterdir():
        volume = nibabel.load(path)
        classes = np.asarray(volume.dataobj).copy()
        classes[..., :24] *= 2
        nibabel.save(nibabel.Nifti1Image(classes, volume.affine, volume.header), path)
    settings = SPINE_SETTINGS | {"class_names": ["upper <b>", "lower"]}
    record = ada.train(
        "spine_mri", tmp_path / "run", source, spines / "target", method="constrained", settings=settings
    )
    page = tmp_path / "run/report.html"
    assert set(cards(page)) == set(record["cases"]["target"])
    for text, pictures, layers in cards(page).values():
        assert re.search("axial Before adaptation.*axial After adaptation", text)
        assert len(pictures) == len(layers) == 6
    text = page.read_text("utf-8")
    titles = ["upper &lt;b&gt; (mL)", "lower (mL)", "Dice", "network/segmentation", "network/size"]
    assert re.findall('<svg .*? aria-label="(.*?)"', text) == titles
    assert f"the adaptation {record['adaptation']['verdict']}." in text
    assert "<th>method</th><td>constrained</td>" in section(page, "settings")


def test_translated_films_are_marked_in_words_and_in_pixels(tmp_path, films):
    network = {"name": "AdaINGenerator", "width": 4, "max_width": 4, "depth": 1, "bottleneck_blocks": 1}
    settings = {key: value for key, value in FILM_SETTINGS.items() if "#" not in key} | {"architecture": network}
    ada.train("cxr_lung", tmp_path / "run", films / "source", films / "target", method="constrained", settings=settings)
    for _ in range(2):  # the second time, from the files
        ada.predict(tmp_path / "run", films / "target/images", tmp_path / "out", use="translate")
        for folder, count in (("run", 3), ("out", 2)):
            shown = cards(tmp_path / folder / "report.html")
            assert len(shown) == 4
            for text, pictures, _ in shown.values():
                assert (text.endswith("Synthetic. Not for diagnosis."), len(pictures)) == (True, count)
                banner = np.asarray(pictures[-1])[:8]
                assert banner[:, 96:].max() < 30 < 150 < banner[:, :60].max()


def test_charts_put_values_where_their_axes_say():
    history = [
        {"step": 10, "stage": "source", "network/ce": 0.8},
        {"step": 20, "stage": "source", "network/ce": 0.4, "source_dice": 0.5},
        {"step": 40, "stage": "adapt", "network/ce": 0.2, "network/size": 0.0},
    ]
    dice, loss, size = charts.history_charts(history)
    assert [each.points for each in (*dice.series, *size.series)] == [[(20, 0.5)], [(40, 0)]]
    assert loss.spans == [("source", 0, 20), ("adapt", 20, 40)]
    assert (loss.x.ticks, loss.y.ticks) == ([0, 10, 20, 30, 40], pytest.approx([0, 0.2, 0.4, 0.6, 0.8]))
    assert loss.y(0.8) < loss.y(0.4) == dice.y(0.5) == (loss.y(0) + loss.y(0.8)) / 2

    bounds = {"size_lower": 2, "size_upper": 5, "size_unit": "mL"}
    after = {"a": {"size": 9, "flag": "yes", **bounds}, "b": {"size": 3, "flag": "no", **bounds}}
    after["c"] = after["b"] | {"size_unit": "fraction"}
    millilitres, shares = charts.size_charts(after, ["background", "disc"], {"a": {"size": 1}, "b": {"size": 4}})
    band, *dots = millilitres.series
    assert ({y for _, y in band.points}, shares.title) == ({2, 5}, "disc (share of the image)")
    assert [each.points for each in dots] == [[(1, 4), (2, 1)], [(1, 3)], [(2, 9)]]


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    """The page of 1,000 cases and a failure, and how many thumbnails were alive just before it was written."""
    random, rows, alive = np.random.default_rng(0), [], []
    report = PredictionReport(tmp_path_factory.mktemp("thousand"), ["background", MARKUP], {"model": MARKUP})
    image, mask = tensor(random.random((16, 16))), torch.ones(1, 16, 16, dtype=torch.uint8)

    def watched(views):
        thumbnails = make_thumbnails(views)
        alive.extend(map(weakref.ref, thumbnails))
        return thumbnails

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prediction_report, "make_thumbnails", watched)
        for index, confidence in enumerate(random.permutation(1000).tolist()):
            name = f"case{index}" if confidence else f"{MARKUP}\udce9{'long' * 50}"
            sizes = {"size": random.random(), "size_lower": 0.2, "size_upper": 0.6, "size_unit": "fraction"}
            evidence = {"confidence": confidence / 1000, "flag": "yes" if confidence < 90 else "no", **sizes}
            rows.append({"mask": f"masks/{name}.png", "status": "ok", "target_annotation": "none", **evidence})
            report.offer(rows[-1], image, mask)
    gc.collect()
    count = sum(each() is not None for each in alive)
    return report.write([*rows, {"input": MARKUP, "status": "failed", "error": MARKUP}], None), count


def test_a_thousand_cases_make_a_small_page_in_bounded_memory(thousand):
    page, thumbnails = thousand
    assert thumbnails == len(cards(page)) == MOST_SHOWN
    assert page.stat().st_size < 1e6
    assert [text for text, *_ in cards(page).values()] == [f"Confidence {n / 1000:.3f}" for n in range(MOST_SHOWN)]


# The report allows no script, so another page looks into it.
INSPECTOR = """<iframe src="report.html" style="width: 380px; height: 600px"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const box = (element) => JSON.stringify(element.getBoundingClientRect());
  const visible = () => all(".overlay").filter((layer) => layer.offsetWidth > 100);
  const seen = {
    images: all("img").map((image) => image.naturalWidth),
    aligned: visible().filter((layer) => box(layer) == box(layer.previousElementSibling)).length,
    texts: ["h3", "#failures td", "#settings td", "#gallery .key"].map((each) => all(each)[0].textContent),
    rows: all("#cases tbody tr").length,
    dots: all("circle").filter((dot) => dot.getBoundingClientRect().width > 0).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    standards: page.compatMode,
  };
  all("input")[0].click();
  document.querySelector("pre").textContent = JSON.stringify({...seen, unmasked: visible().length == 0});
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_works_in_a_narrow_browser(thousand, tmp_path):
    shutil.copy(thousand[0], tmp_path)
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    options += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options += " --no-sandbox"  # it refuses to start as root otherwise
    command = ["chromium", *options.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    result = subprocess.run([*command, (tmp_path / "inspector.html").as_uri()], capture_output=True, timeout=120)
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", result.stdout.decode())[1]))
    assert [text.startswith(MARKUP) for text in seen.pop("texts")] == [True] * 4
    assert seen == {
        **{"images": [256] * 2 * MOST_SHOWN, "aligned": MOST_SHOWN, "rows": 1000, "dots": 1000},
        **{"overflow": 0, "standards": "CSS1Compat", "unmasked": True},
    }
