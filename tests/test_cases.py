import json
import shutil
import unicodedata
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from image_files import dicom, film, save_dicom, save_series, touch

from monai_adaseg.data.cases import find_cases, find_images
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import paths_of

IVDM3SEG = [f"{scan}/{scan}_{kind}.nii" for scan in ("01", "02") for kind in ("wat", "inn", "fat", "opp", "Labels")]
CLUTTER = [".DS_Store", "images/._a.png", "images/Thumbs.db", "images/a.json", "notes.txt", "images/@eaDir/a.png"]
SCR_PARTS = ["left lung", "right lung", "heart", "left clavicle", "right clavicle"]

# Each layout: the mask files of each image, and other files that lie about.
LAYOUTS = {
    "another suffix": ({"images/a.jpg": ["labels/a.png"], "images/a.1.PNG": ["labels/A.1.gif"]}, CLUTTER),
    "mask ending": ({"a.png": ["a_mask.png"], "b_1.png": ["b_1-seg.png"]}, []),
    "Shenzhen": ({"CXR_png/CHNCXR_0001_0.png": ["mask/CHNCXR_0001_0_mask.png"]}, ["ClinicalReadings/1.txt"]),
    "Montgomery": ({"CXR_png/a.png": ["ManualMask/leftMask/a.png", "ManualMask/rightMask/a.png"]}, []),
    "SCR": (
        {"images/JPCLN001.png": ["masks/left lung/JPCLN001.gif", "masks/right lung/JPCLN001.gif"]},
        [f"masks/{part}/JPCLN001.gif" for part in SCR_PARTS],
    ),
    "SCR in folds": (
        {
            f"images/{name}.png": [f"scratch/{fold}/masks/{part}/{name}.gif" for part in SCR_PARTS[:2]]
            for fold, name in (("fold1", "a"), ("fold2", "b"))
        },
        ["scratch/fold1/masks/heart/a.gif", "scratch/fold2/masks/left clavicle/b.gif"],
    ),
    "sides by name": ({"images/a.png": ["labels/a_left.png", "labels/a_right.png"]}, []),
    "images of one side": ({f"images/a_{side}.png": [f"labels/a_{side}.png"] for side in ("left", "right")}, []),
    "nnU-Net": ({"imagesTr/a_1_0000.nii.gz": ["labelsTr/a_1.nii.gz"]}, ["imagesTs/b_0000.nii.gz", "dataset.json"]),
    "numbered cases": ({f"imagesTr/a_{n:04}.nii": [f"labelsTr/a_{n:04}.nii"] for n in (0, 1, 4, 12)}, []),
    "sites": ({f"images/{site}/a.png": [f"labels/{site}/a.png"] for site in ("x [1]", "y")}, []),
    "data sets": ({f"{site}/images/a.png": [f"{site}/labels/a.png"] for site in "xy"}, ["x/overview.png"]),
    "folder per case": ({f"{case}/image.nii": [f"{case}/label.nii"] for case in "ab"}, []),
    "Analyze": ({"images/a.hdr": ["labels/a.hdr"]}, ["images/a.img", "labels/a.img"]),
}


def pairs(cases, root):
    def relative(source):
        return [path.relative_to(root).as_posix() for path in paths_of(source)]

    return {relative(case["image"])[0]: relative(case.get("label", ())) for case in cases}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_are_paired_with_their_masks(tmp_path, layout):
    expected, others = LAYOUTS[layout]
    masks = [mask for files in expected.values() for mask in files]
    touch(tmp_path, *expected, *masks, *others)
    assert pairs(find_cases(tmp_path, "required"), tmp_path) == expected
    to_predict = set(pairs(find_images(tmp_path), tmp_path))
    assert set(expected) <= to_predict
    assert not to_predict & {*masks, *CLUTTER}

    unlabelled = find_cases(tmp_path, "ignored")
    assert pairs(unlabelled, tmp_path) == {image: [] for image in expected}
    for mask in masks:
        (tmp_path / mask).unlink()
    assert find_cases(tmp_path, "ignored") == unlabelled


def test_a_contrast_is_chosen_from_each_scans_folder(tmp_path):
    touch(tmp_path, *IVDM3SEG)
    cases = find_cases(tmp_path, "required", "wat")
    assert pairs(cases, tmp_path) == {f"{scan}/{scan}_wat.nii": [f"{scan}/{scan}_Labels.nii"] for scan in ("01", "02")}
    assert [case["name"] for case in cases] == ["01", "02"]
    assert pairs(find_cases(tmp_path, "ignored", "inn"), tmp_path) == {"01/01_inn.nii": [], "02/02_inn.nii": []}
    with pytest.raises(InputError, match="source_contrast"):
        find_cases(tmp_path, "required")
    with pytest.raises(InputError, match="Did you mean 'wat'"):
        find_cases(tmp_path, "required", "water")
    (tmp_path / "02/02_wat.nii").unlink()
    with pytest.raises(InputError, match=r"02 has .* but not wat"):
        find_cases(tmp_path, "required", "wat")


def test_an_nnunet_channel_is_chosen_like_a_contrast(tmp_path):
    touch(tmp_path, "imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii")
    assert pairs(find_cases(tmp_path, "required", "0001"), tmp_path) == {"imagesTr/a_0001.nii": ["labelsTr/a.nii"]}
    with pytest.raises(InputError, match="0000, 0001"):
        find_cases(tmp_path, "required")


def test_a_series_is_paired_by_its_folders_name(tmp_path):
    slices = save_series(tmp_path / "images/scan", np.ones((3, 3, 3), np.uint16), np.eye(4))
    (case,) = find_cases(touch(tmp_path, "labels/scan.nii.gz"), "required")
    assert (case["name"], Path(case["label"]).name) == ("scan", "scan.nii.gz")
    assert paths_of(case["image"]) == sorted(slices)


def test_every_problem_is_reported_at_once(tmp_path):
    images = [f"images/{name}.png" for name in ("good", "bare", "twice", "half")]
    touch(tmp_path, *images, "labels/good.png", "labels/twice.png", "labels/twice.gif", "labels/left/half.png")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError) as error:
        find_cases([tmp_path, tmp_path / "absent", tmp_path / "empty"], "required")
    for problem in ("5 problems", "bare.png has no mask", "twice.png has several", "half.png has a mask for the left"):
        assert problem in str(error.value)
    assert "absent does not exist" in str(error.value)
    assert "empty holds no images" in str(error.value)


def test_every_input_gets_a_name_of_its_own(tmp_path):
    rng = np.random.default_rng(0)
    folders = ["a", "b", "a/b", "b/b", "x", "@a", "a:", "a_"]
    stems = ["x", "X", "x.1", "x.2", "x_png", "x_png_2", "con", "x?", "x_", "é", "e\u0301", "y" * 240]
    for trial in range(40):
        files = {f"{rng.choice(folders)}/{rng.choice(stems)}{rng.choice(['.png', '.jpg'])}" for _ in range(25)}
        root = touch(tmp_path / str(trial), *files)
        names = [case["name"] for case in find_images(root)]
        on_disk = sum(path.is_file() for path in root.rglob("*"))
        assert len({unicodedata.normalize("NFC", name).casefold() for name in names}) == on_disk
        assert not any(set(name) & set(":?") or {"..", "/", "con"} & set(PurePosixPath(name).parts) for name in names)


def test_names_are_as_short_as_tells_inputs_apart(tmp_path):
    touch(tmp_path, "a/x.png", "b/x.png", "b/x.jpg", "b/y.png")
    assert [case["name"] for case in find_images(tmp_path)] == ["a/x", "b/x_jpg", "b/x_png", "y"]


def test_earlier_output_loops_and_repeats_are_not_inputs(tmp_path):
    touch(tmp_path, "a.png", "old/masks/a.png", "old/overlays/a.png", "new/b.png")
    (tmp_path / "old/cases.csv").write_text("input,mask,status\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [case["name"] for case in find_images([tmp_path, tmp_path / "a.png"], [tmp_path / "new"])] == ["a"]


def test_a_named_file_is_never_dropped_silently(tmp_path, caplog):
    touch(tmp_path, "a.png", "a_mask.png", "a.webp", "b.hdr", "b.img")
    assert [case["name"] for case in find_images(sorted(tmp_path.iterdir()))] == ["a", "a_mask", "b"]
    assert [Path(record.args[0]).name for record in caplog.records] == ["a.webp"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_datalist_trains_on_its_training_section(tmp_path, encoding):
    touch(tmp_path, "i/a.nii", "l/z.nii", "i/b.nii")
    datalist = {"training": [{"image": "./i/a.nii", "label": "l\\z.nii"}], "test": ["i/b.nii"]}
    (path := tmp_path / "dataset.json").write_text(json.dumps(datalist), encoding)
    assert pairs(find_cases(path, "required"), tmp_path) == {"i/a.nii": ["l/z.nii"]}
    shutil.rmtree(tmp_path / "l")
    assert pairs(find_cases(path, "ignored"), tmp_path) == {"i/a.nii": []}
    assert [case["name"] for case in find_images(path)] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"training": [1,]}', "not a readable JSON"),
        ("a.json", '{"cases": []}', 'no "training" list'),
        ("a.json", '[{"label": "a.png"}]', "entry 1 gives no path for the image"),
        ("a.json", '[{"image": ["a.png", "b.png"]}]', "names 2 images"),
        ("a.csv", "file,label\na.png,b.png\n", "no column named 'image'"),
        ("a.csv", "image,label\n", "holds no images"),
        ("a.csv", "image,label\nx.png,b.png\na.png,y.png\n", r"line 2: the image .*\n.*line 3: the label"),
    ],
)
def test_a_faulty_list_is_refused_with_the_place(tmp_path, name, text, cause):
    (touch(tmp_path, "a.png", "b.png") / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        find_cases(tmp_path / name, "required")


@pytest.mark.parametrize("column", ["patient", "Patient ID", "PatientID", "subject"])
def test_a_spreadsheets_case_list_gives_pairs_and_patients(tmp_path, column):
    touch(tmp_path, "a.png", "l.png", "r.png", "b.png", "c.png", "m.png")
    rows = [
        "Study;;",
        f"Image;Mask;{column}",
        "a.png;l.png;MRN7",
        "a.png;r.png;MRN7",
        ";;",
        "b.png;m.png;MRN7",
        "c.png",
    ]
    (tmp_path / "list.csv").write_text("\r\n".join(rows), "utf-8-sig")
    a, b, c = cases = find_cases(tmp_path / "list.csv", "optional")
    assert pairs(cases, tmp_path) == {"a.png": ["l.png", "r.png"], "b.png": ["m.png"], "c.png": []}
    assert a["patient"] == b["patient"] != c["patient"] == ""
    assert "MRN7" not in str(cases)


@pytest.mark.parametrize(("on_disk", "listed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_in_either_unicode_form(tmp_path, on_disk, listed):
    touch(tmp_path, unicodedata.normalize(on_disk, "Röntgen.png"))
    (tmp_path / "list.csv").write_text(unicodedata.normalize(listed, "image\nRöntgen.png\n"), "utf-8")
    (case,) = find_images(tmp_path / "list.csv")
    assert Path(case["image"]).is_file()


def test_patients_come_from_a_table_beside_the_data_or_from_dicom(tmp_path):
    touch(tmp_path, *(f"set/{name}" for name in IVDM3SEG), "set/03/03_wat.nii")
    (tmp_path / "set/cases.csv").write_text("image,patient\n01,P1\n02,P2\n03,P1\n")
    save_dicom(tmp_path / "film.dcm", dicom(film(), PatientID="P2"))
    first, second, third = (case["patient"] for case in find_cases(tmp_path / "set", "ignored", "wat"))
    assert first == third != second == find_images(tmp_path / "film.dcm")[0]["patient"]
