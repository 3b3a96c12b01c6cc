import numpy as np
import pytest

from monai_adaseg.data.cases import split_cases
from monai_adaseg.errors import InputError


def cases_of(patients):
    return [{"name": f"case{index:02}", "patient": patient} for index, patient in enumerate(patients)]


def values(cases, key):
    return {case[key] for case in cases}


def test_no_patient_is_on_both_sides_and_no_case_is_lost():
    rng = np.random.default_rng(0)
    for seed in range(200):
        cases = cases_of(["p", "q", *rng.choice(["", *"abcdefgh"], rng.integers(30))])
        fraction = rng.uniform(0.01, 0.99)
        training, validation = split_cases(cases, fraction, seed)
        assert training
        assert validation
        assert sorted(training + validation, key=lambda case: case["name"]) == cases
        assert values(training, "patient") & values(validation, "patient") <= {""}
        assert values(split_cases(cases[::-1], fraction, seed)[1], "name") == values(validation, "name")


@pytest.mark.parametrize("patients", [[""] * 20, list("abcdefghij") * 2])
def test_the_fraction_is_met_and_the_seed_picks_the_cases(patients):
    held_out = [split_cases(cases_of(patients), 0.2, seed)[1] for seed in range(5)]
    assert {len(cases) for cases in held_out} == {4}
    assert len({str(cases) for cases in held_out}) > 1


@pytest.mark.parametrize(("patients", "fraction"), [("abc", 0), ("aaa", 0.5), ("", 0.5)])
def test_nothing_is_held_out_when_unwanted_or_impossible(patients, fraction):
    assert split_cases(cases_of(patients), fraction, 0) == (cases_of(patients), [])


@pytest.mark.parametrize("fraction", [-0.1, 1, 20, float("nan")])
def test_an_impossible_fraction_is_refused(fraction):
    with pytest.raises(InputError, match="at least 0 and below 1"):
        split_cases(cases_of("ab"), fraction, 0)
