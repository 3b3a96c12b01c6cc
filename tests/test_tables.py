import csv

import numpy as np
import pytest

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_table, write_table


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    rows = read_table(tmp_path / "t.csv", ["case_name"], ["size"])
    return [(row.text("case_name"), row.number("size")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "case_name,size\n007,1.5\nÄ b,\n",
        "\ufeffcase_name,size\r\n007,1.5\r\nÄ b,",
        "case_name,size\r007,1.5\rÄ b\r",
        "sep=;\nCase Name;SIZE\n007;1,5\nÄ b;\n",
        'size,case_name\n"1,5",007\n,"Ä b"\n',
        "case_name\tsize\tnote\n007\t15E-1\ta, b; c\nÄ b\t\t\n",
        "Sizes, by case;;\n;;\n;case_name;size\n;007;1,5\n;;\n\n;Ä b;\n",
        " case_name , size \n 007 , 1.5 ,,\ncase_name,size\nÄ b, \n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("007", 1.5), ("Ä b", None)]


def test_other_numbers_settle_what_a_separator_means(tmp_path):
    assert read(tmp_path, "case_name;size\na;1,234\nb;0,5\n") == [("a", 1.234), ("b", 0.5)]
    assert read(tmp_path, "case_name,size\na,1.234\n") == [("a", 1.234)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case_name;size\na;1,234\n", "line 2: .*could mean 1.234 or 1234"),
        ("case_name;size\na;1.234\nb;0,5\n", "line 2: .*could mean"),
        ('case_name,size\na,"1,234"\n', "could mean"),
        ("case_name,size\na,1,5\n", "line 2 has 3 cells"),
        ("case_name,size\n\na,12 mL\n", "line 3: size is '12 mL'"),
        ("case_name,size\na,nan\n", "not a plain number"),
        ("case_name,size\na,1e999\n", "not a plain number"),
        ('case_name,size\n"a,1\nb,2\n', "line 2 is not valid CSV"),
        ("case_name,size,Size\na,1,2\n", "'size' appears twice"),
        ("name,size\na,1\n", "no column named 'case_name'"),
        ("", "no column named"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, "case_name\nÄ\n", encoding)


def test_any_text_stays_text_and_reads_back(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("=+-@'\",; \n\ta胸"), rng.integers(1, 6))) + "x" for _ in range(300)]
    texts = [text.strip() for text in texts]
    write_table(tmp_path / "t.csv", [{"name": text, "value": -1.5} for text in texts], ["name", "value", "absent"])
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            assert row["name"][0] not in "=+-@"
            assert (row["value"], row["absent"]) == ("-1.5", "")
    assert [row.text("name") for row in read_table(tmp_path / "t.csv", ["name", "value"])] == texts
