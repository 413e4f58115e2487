"""Keys in file names: which of them are alternatives, and choosing among those."""

import errno
from pathlib import Path, PurePosixPath

import pytest

from neurotrait import InputError
from neurotrait.cohorts import bids
from neurotrait.notes import Notes


def choose(people, *select):
    """Return the files that are read, from a mapping of path to person."""
    wanted = bids.wanted_entities(select)
    all_files = {name: bids.entities(PurePosixPath(name)) for name in people}
    files = bids.narrow(all_files, wanted, Notes())
    bids.check_repeats(files, {name: people[name] for name in files}, wanted)
    return list(files)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("sub-1_feature-gsr_seg-aal_bold.tsv", {"sub": "1", "feature": "gsr", "atlas": "aal"}),
        ("a_space-MNIInfant+2_fwhm-4.5.nii.gz", {"space": "MNIInfant+2", "fwhm": "4.5"}),
        ("a_task-eyes-open-run-2.edf", {"task": "eyes-open", "run": "2"}),
        ("a_scrub-0.5.1D", {"scrub": "0.5"}),
        ("non-cases/desc-gsr/a.csv", {"desc": "gsr"}),
        ("PaloAlto_08-02-08.1_matrix.txt", {}),
        ("ABIDEII-GU_1_28741_rois.1D", {}),
    ],
)
def test_every_key_is_parsed(path, expected):
    assert bids.entities(PurePosixPath(path)) == expected


@pytest.mark.parametrize("key", ["feature", "desc", "cleaning", "acq", "site"])
def test_one_persons_alternatives_are_asked_about(key):
    no_gsr = {f"sub-{person}_{key}-no-gsr.csv": person for person in ("1", "2")}
    no_scrub = {f"sub-{person}_{key}-no-scrub.csv": person for person in ("1", "2")}
    people = no_gsr | no_scrub
    with pytest.raises(InputError, match=f"no-gsr, no-scrub. Choose with --select {key}=no-gsr"):
        choose(people)
    assert choose(people, f"{key}=no-scrub") == list(no_scrub)
    assert choose(people, f"{key}=all") == list(people)


@pytest.mark.parametrize(
    ("usual_name", "odd_name", "key"),
    [
        ("sub-{}_feature-x.csv", "sub-{}_feature-y.csv", "feature"),
        ("sub-{}_cleaning-x.csv", "sub-{}_cleaning-y.csv", "cleaning"),
        ("sub-{}_smoothing-x.csv", "sub-{}.csv", "smoothing"),
        ("strategy-x/sub-{}.csv", "strategy-y/sub-{}.csv", "strategy"),
    ],
)
def test_alternatives_are_not_mixed_between_people(usual_name, odd_name, key):
    majority = {usual_name.format(person): person for person in ("1", "2", "3")}
    people = majority | {odd_name.format("4"): "4"}
    with pytest.raises(InputError, match=rf"x \(3 people\), \w+ \(1 person\).*--select {key}=x"):
        choose(people)
    assert choose(people, f"{key}=x") == list(majority)
    assert choose(people, f"{key}=all") == list(people)


@pytest.mark.parametrize(
    "people",
    [
        {"sub-1_site-a_acq-mb4_ses-1.csv": "1", "sub-2_site-b_ses-2.csv": "2"},
        {"sub-1_run-1_dir-AP.csv": "1", "sub-1_run-2_dir-PA.csv": "1", "sub-2.csv": "2"},
        {"sub-1_visit-1.csv": "1", "sub-1_visit-2.csv": "1"},
        {"hc-01.csv": "hc-01", "pt-01-run1.csv": "pt-01", "pt-01-run2.csv": "pt-01"},
        {"nyu-0050952.1D": "50952", "kki-0050792.1D": "50792"},
        {f"sub-{person}_serial-{7 * person}00.csv": str(person) for person in range(1, 5)},
        {"sub-1_res-2_desc-GSR.csv": "1", "sub-2_res-02_desc-gsr.csv": "2"},
    ],
)
def test_ordinary_differences_need_no_choice(people):
    assert choose(people) == list(people)


def test_files_are_chosen_by_pattern():
    people = {"a/file-1_GSR.csv": "1", "a/file-1_plain.csv": "1", "b/file-2_gsr.csv": "2"}
    assert choose(people, "file=*_gsr.csv") == ["a/file-1_GSR.csv", "b/file-2_gsr.csv"]
    assert choose(people, "file=B/*,*plain*") == ["a/file-1_plain.csv", "b/file-2_gsr.csv"]
    assert choose(people, "file=all") == list(people)
    assert bids.wanted_entities(["file=file-1*"]) == {"file": "file-1*"}
    with pytest.raises(InputError, match="file=gsr matches no file.*a/file-1_GSR.csv"):
        choose(people, "file=gsr")


def test_a_description_that_cannot_be_read_is_not_an_absent_one(tmp_path, monkeypatch):
    assert bids.credit(tmp_path) is None

    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Path, "read_bytes", fail)
    with pytest.raises(OSError, match="Input/output"):
        bids.credit(tmp_path)
