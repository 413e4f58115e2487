"""A quick, seeded part of benchmarks/calibration.py."""

import pytest
from calibration import calibrate, judge


@pytest.mark.parametrize(
    ("design", "count"),
    [
        ("fMRI: the same, 60 people", 60),
        ("Scores: separate test set, about 80%", 400),
        ("Confound: skewed, model of it alone", 50),
        ("Maps: real but unrelated", 150),
        ("Subgroups: 2,000 people, gap at the margin", 400),
    ],
)
def test_error_rates_show_no_fault(design, count):
    table = judge(calibrate([design], count))
    assert not table["fault"].any(), table.to_string()
    assert (table["rate"][table["kind"] == "power"] > 0.8).all()


def test_free_permutation_would_be_a_fault():
    rows = calibrate(["fMRI: such a confound, free permutation (not used)"], 10)
    assert judge({**row, "design": ""} for row in rows)["fault"].all()
