"""A quick, seeded part of benchmarks/calibration.py."""

import pytest
from calibration import COVERAGE, FALSE_POSITIVES, POWER, Tally, calibrate, judge
from outcomes import DEFAULT


@pytest.mark.parametrize(
    ("design", "n_studies"),
    [
        ("fMRI: the same, 60 people", 60),
        ("fMRI: split column, skewed confound", 40),
        ("Scores: separate test set, about 80%", 400),
        ("Confound: skewed, model of it alone", 50),
        ("Verdict: motion alone", 6),
        ("Maps: real but unrelated", 150),
        ("Subgroups: 2,000 people, gap at the margin", 400),
    ],
)
def test_error_rates_show_no_fault(design, n_studies):
    table = judge(calibrate([design], n_studies))
    assert not table["fault"].any(), table.to_string()
    powers = table["rate"][table["kind"] == POWER]
    assert (powers > 0.8).all()


@pytest.mark.parametrize(("n_hits", "is_fault"), [(90, False), (89, True)])
def test_a_default_with_less_power_than_the_best_options_is_a_fault(n_hits, is_fault):
    tallies = [
        Tally("design", DEFAULT, POWER, n_hits, 200),
        Tally("design", "--x", POWER, 100, 200),
    ]
    assert judge(tallies)["fault"].tolist() == [is_fault, False]


def test_free_permutation_would_be_a_fault():
    [tally] = calibrate(["fMRI: such a confound, free permutation (not used)"], 10)
    assert not judge([tally])["fault"].item()
    assert judge([tally._replace(design="in use")])["fault"].item()


@pytest.mark.parametrize(
    ("kind", "n_hits", "is_fault"),
    [
        # With a true rate of 5%, 28 or more of 400 have a chance of 0.048, and 27 or more of 0.073.
        (FALSE_POSITIVES, 27, False),
        (FALSE_POSITIVES, 28, True),
        (COVERAGE, 372, False),
        (COVERAGE, 371, True),
        (POWER, 200, False),
    ],
)
def test_where_a_fault_begins(kind, n_hits, is_fault):
    assert judge([Tally("design", "outcome", kind, n_hits, 400)])["fault"].item() == is_fault
