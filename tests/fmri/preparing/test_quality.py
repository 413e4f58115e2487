"""The table's motion, white noise, sites and exclusions, in an fMRI cohort and on its page."""

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError
from neurotrait.simulation.signals import parcel_series

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def series(seed):
    return parcel_series(100, 12, [], 0, np.random.default_rng(seed))


def prepare(runs, max_fd=None, out="c", **columns):
    """Prepare the people s0, s1 and so on, from a table in a file."""
    ids = [f"s{number}" for number in range(len(runs))]
    pd.DataFrame({"participant_id": ids} | columns).to_csv("people.tsv", sep="\t", index=False)
    return neurotrait.fmri.prepare(
        dict(zip(ids, runs, strict=True)), participants="people.tsv", max_fd=max_fd, out=out, jobs=1
    )


def flags_of(cohort):
    return cohort.table("quality").set_index("participant_id")["outlier"].dropna().to_dict()


def page_of(cohort):
    return " ".join(cohort.report.read_text("utf-8").split())


@pytest.mark.parametrize("as_matrix", [False, True])
def test_max_fd_follows_the_table(as_matrix):
    runs = [np.corrcoef(series(seed).T) if as_matrix else series(seed) for seed in range(5)]
    cohort = prepare(runs, max_fd=0.3, func_mean_fd=[0.1, 0.3, 0.4, None, -9999])
    assert cohort.people["participant_id"].tolist() == ["s0", "s1"]
    reasons = cohort.excluded["reason"]
    assert "moved 0.4 mm" in reasons[0]
    assert reasons[1:].str.contains("no record of head motion").tolist() == [True, True]
    assert "Head motion is unknown for 2 runs" in " ".join(cohort.summary["notes"])

    again = prepare(runs, max_fd=0.3, func_mean_fd=[0.5, 0.3, 0.2, 0.1, 0.1])
    assert again.people["participant_id"].tolist() == ["s1", "s2", "s3", "s4"]
    assert again.manifest["fingerprint"] != cohort.manifest["fingerprint"]


def test_max_fd_without_any_motion_is_refused():
    with pytest.raises(InputError, match="Add a column mean_fd"):
        prepare([series(0), series(1)], max_fd=0.3)


def test_motion_in_the_files_comes_before_the_tables(tmp_path):
    (tmp_path / "raw").mkdir()
    for number in range(3):
        np.save(f"raw/s{number}.npy", series(number))
    pd.DataFrame({"framewise_displacement": np.full(100, 0.1)}).to_csv(
        "raw/s0_confounds.tsv", sep="\t", index=False
    )
    table = pd.DataFrame({"participant_id": ["s0", "s1", "s2"], "mean_fd": [0.9, 0.9, 0.2]})
    cohort = neurotrait.fmri.prepare("raw", participants=table, max_fd=0.3, out="c", jobs=1)
    assert cohort.people["participant_id"].tolist() == ["s0", "s2"]
    assert "Its median is 0.15 mm" in page_of(cohort)
    assert "The files of 1 person hold no record" in page_of(cohort)


def test_the_page_has_the_tables_motion_the_sites_and_uneven_exclusions():
    runs = [series(seed) for seed in range(40)]
    motion = np.linspace(0.1, 0.14, 40)
    motion[:20:2] = 2  # half of the patients
    motion[39] = 0.9
    sites = np.resize(["north", "north", "south", "south"], 40)
    cohort = prepare(runs, 1, mean_fd=motion, dx=np.resize(["ill", "well"], 40), site=sites)
    assert "much motion" in flags_of(cohort)["s39"]
    assert cohort.table("excluded_people")["dx"].tolist() == ["ill"] * 10
    page = page_of(cohort)
    assert "10 of the 20 people with dx = ill were excluded (50%), against 0 of the other" in page
    assert "uneven by site" not in page
    assert '<td class="text">north</td><td>15</td>' in page
    assert "come from the column mean_fd" in page


def test_white_noise_is_flagged_in_a_cohort_of_any_size():
    noise = np.random.default_rng(0).normal(size=(14, 100, 12))
    few = prepare([series(0), noise[0], [noise[1], noise[2]], [series(1), series(2)]])
    assert flags_of(few) == {"s1": "white noise", "s2": "white noise"}
    everyone = flags_of(prepare([*noise[3:]], out="noise"))
    assert sum("white noise" in flag for flag in everyone.values()) == 11
