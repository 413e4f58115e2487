"""Data frames, arrays, images and Raws give what their files give."""

from unittest.mock import Mock

import mne
import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.cohorts.origins import sources_of
from neurotrait.eeg.reading import formats
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.fmri.preparing import connectome
from neurotrait.fmri.reading import arrays
from neurotrait.simulation import scans, signals

pytestmark = pytest.mark.usefixtures("no_figures")

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True, "jobs": 1}
PEOPLE = pd.DataFrame({"participant_id": ["sub-1", "sub-2", "sub-3"], "sex": ["F", "M", None]})


def series(seed):
    """Return (60 + seed volumes, 12 parcels)."""
    return signals.parcel_series(60 + seed, 12, [], 0, np.random.default_rng(seed))


def raw(seed):
    """Return 20 seconds of EEG as MNE holds it."""
    volts = 1e-6 * signals.eeg_signals(20, 200, [], 0, np.random.default_rng(seed))
    return mne.io.RawArray(volts, mne.create_info(list(SCALP), 200, "eeg"), verbose="error")


def save(item, path):
    """Write an array, a data frame, a Raw or an image to a file."""
    if isinstance(item, np.ndarray):
        np.save(path, item)
    elif isinstance(item, pd.DataFrame):
        item.to_csv(path)
    elif isinstance(item, mne.io.BaseRaw):
        item.save(path, fmt="double", verbose="error")
    else:
        item.to_filename(path)


def both_ways(prepare, folder, data_by_id, suffix, **options):
    """Prepare the data from memory, and from files that end in `suffix`. Return both cohorts."""
    (folder / "raw").mkdir()
    for id_, given in data_by_id.items():
        items = given if isinstance(given, list) else [given]
        for number, item in enumerate(items):
            save(item, folder / f"raw/sub-{id_}_run-{number}{suffix}")
    table = folder / "people.csv"
    PEOPLE.to_csv(table, index=False)
    from_files = prepare(folder / "raw", participants=table, out=folder / "files", **options)
    from_memory = prepare(data_by_id, participants=PEOPLE, out=folder / "memory", **options)
    pd.testing.assert_frame_equal(from_memory.participants, from_files.participants)
    assert len(from_memory.excluded) == len(from_files.excluded)
    return from_memory, from_files


def signals_of(cohort):
    """Return each prepared recording."""
    return [cohort.array(f"parts/{part}.signal") for part in cohort.table("recordings")["part"]]


def watch(monkeypatch, module, name):
    """Record the calls of a function, which goes on working."""
    watched = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, watched)
    return watched


def test_matching_and_studies_take_data_frames(fmri_cohort, tmp_path):
    def match(table, name, **options):
        return neurotrait.match(
            table, target="group", on="age", caliper=["age=2"], out=tmp_path / name, **options
        ).table

    frame = pd.read_csv(fmri_cohort.path / "participants.tsv", sep="\t")
    matched = match(frame, "frame.tsv")
    pd.testing.assert_frame_equal(matched, match(fmri_cohort, "cohort.tsv"))
    assert 0 < len(matched) < len(frame)
    recoded = match(frame, "recoded.tsv", codes=["group:planted=case"])
    assert set(recoded["group"]) == {"case", "control"}

    quick = {"parcels": "2", "permutations": 0, "folds": 2, "C": 1, "models": "none", "jobs": 1}
    study = fmri.study(
        fmri_cohort,
        target="group",
        participants=matched,
        groups="pair",
        out=tmp_path / "s",
        **quick,
    )
    assert sorted(study.participants["participant_id"]) == sorted(matched["participant_id"])


def as_matrix(values):
    return np.corrcoef(values.T)


def as_shuffled_table(values):
    """Name the parcels, and put them in an order that differs from scan to scan."""
    table = pd.DataFrame(values, columns=list("abcdefghijkl"))
    return table.sample(frac=1, axis="columns", random_state=len(values))


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [(np.transpose, ".npy"), (as_matrix, ".npy"), (as_shuffled_table, ".csv")],
)
def test_arrays(tmp_path, convert, suffix):
    scans_by_id = {
        2: [convert(series(0)), convert(series(1))],
        1: convert(series(2)),
        9: convert(series(3)),  # who is not in the table
    }
    from_memory, from_files = both_ways(fmri.prepare, tmp_path, scans_by_id, suffix)
    np.testing.assert_array_equal(from_memory.array("connectomes"), from_files.array("connectomes"))
    pd.testing.assert_frame_equal(from_memory.parcels, from_files.parcels)
    assert from_memory.excluded["participant_id"].tolist() == ["9", "sub-3"]


def test_images(tmp_path):
    atlas = scans.template_atlas(12, step=5)
    atlas.to_filename(tmp_path / "atlas.nii")
    images = {3: atlas}  # which has no time axis
    for id_ in (1, 2):
        images[id_], _ = scans.bold(atlas, series(id_), np.random.default_rng(id_))
    options = {"atlas": tmp_path / "atlas.nii", "confounds": "none", "band": (0.01, 0.2), "jobs": 1}
    from_memory, from_files = both_ways(fmri.prepare, tmp_path, images, ".nii", **options)
    np.testing.assert_allclose(
        from_memory.array("connectomes"), from_files.array("connectomes"), atol=1e-6
    )
    assert "a run has four axes" in from_memory.excluded["reason"].item()


def test_cifti_images(tmp_path):
    vertices = nib.cifti2.BrainModelAxis.from_mask(np.ones(12), "cortex_left")
    names = nib.cifti2.LabelAxis(["atlas"], {key: (f"p{key}", (0, 0, 0, 1)) for key in range(5)})
    parcel_of_vertex = np.repeat([1.0, 2.0, 3.0, 4.0], 3)
    atlas = tmp_path / "atlas.dlabel.nii"
    nib.Cifti2Image(parcel_of_vertex[None], (names, vertices)).to_filename(atlas)
    images = {}
    for id_ in (1, 2):
        values = series(id_)
        times = nib.cifti2.SeriesAxis(start=0, step=2, size=len(values))
        images[id_] = nib.Cifti2Image(values, (times, vertices))

    from_memory, from_files = both_ways(
        fmri.prepare, tmp_path, images, ".dtseries.nii", atlas=atlas, confounds="drift"
    )
    assert from_memory.parcels["name"].tolist() == ["p1", "p2", "p3", "p4"]
    np.testing.assert_allclose(
        from_memory.array("connectomes"), from_files.array("connectomes"), atol=1e-6
    )


def test_raws(tmp_path):
    with_a_break = raw(0).crop(2).set_annotations(mne.Annotations(8, 0, "boundary"))
    samples_before = with_a_break.get_data()
    raws = {1: [with_a_break, raw(1)], 2: raw(2), 3: raw(3).drop_channels("Cz")}
    from_memory, from_files = both_ways(eeg.prepare, tmp_path, raws, "_eeg.fif", **SHORT)
    for signal, expected in zip(signals_of(from_memory), signals_of(from_files), strict=True):
        np.testing.assert_allclose(signal, expected, atol=1e-5)
    assert from_memory.table("recordings")["windows"].tolist() == [3, 3, 3]
    assert "lacks the electrodes Cz" in from_memory.excluded["reason"].item()
    np.testing.assert_array_equal(with_a_break.get_data(), samples_before)


def test_worker_processes_take_data_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.workers._START_SECONDS", 1e-9)
    raws = {1: raw(1), 2: raw(2)}
    here = eeg.prepare(raws, participants=PEOPLE, out=tmp_path / "here", **SHORT)
    in_workers = eeg.prepare(raws, participants=PEOPLE, out=tmp_path / "two", **SHORT | {"jobs": 2})
    assert in_workers.manifest["fingerprint"] == here.manifest["fingerprint"]
    np.testing.assert_array_equal(signals_of(in_workers), signals_of(here))


def test_only_changed_data_are_read_again_and_each_connectome_is_built_once(tmp_path, monkeypatch):
    scans_by_id = {id_: series(id_) for id_ in (1, 2, 3)}
    out = tmp_path / "cohort"
    first_sources = sources_of(fmri.prepare(scans_by_id, participants=PEOPLE, out=out))
    changed = scans_by_id[2]
    changed[:, 1] += changed[:, 0]
    reading = watch(monkeypatch, arrays, "read_array")
    building = watch(monkeypatch, connectome, "from_timeseries")
    cohort = fmri.prepare(scans_by_id, participants=PEOPLE, out=out)
    assert reading.call_count == 1
    assert building.call_count == 3
    expected = np.arctanh(np.corrcoef(changed.T)[0, 1])
    assert cohort.array("connectomes")[0, 1, 1] == pytest.approx(expected, abs=1e-6)
    assert sources_of(cohort) == first_sources

    # With equal sources, equal ids in any two such cohorts would count as one person.
    other = fmri.prepare({1: series(4), 2: series(5)}, participants=PEOPLE, out=tmp_path / "other")
    assert sources_of(other) != first_sources


def test_preparing_again_opens_only_changed_recordings(tmp_path, monkeypatch):
    for id_ in (1, 2):
        raw(id_).save(tmp_path / f"sub-{id_}_eeg.fif", verbose="error")
    eeg.prepare(tmp_path, participants=PEOPLE, out=tmp_path / "cohort", **SHORT)
    raw(3).save(tmp_path / "sub-2_eeg.fif", overwrite=True, verbose="error")
    opening = watch(monkeypatch, formats, "_open_with_mne")
    eeg.prepare(tmp_path, participants=PEOPLE, out=tmp_path / "cohort", **SHORT)
    assert {call.args[0].name for call in opening.call_args_list} == {"sub-2_eeg.fif"}


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([series(0)], {}, "input is a list.*nothing is paired by position"),
        ({}, {}, "input is empty"),
        ({1: "a.npy"}, {}, r"input\[1\] holds a str"),
        ({1: series(0), "1": series(1)}, {}, "the id 1 twice"),
        ({"x": series(0)}, {}, "No id in the data frame"),
        ({1: series(0).astype(complex)}, {}, "real numbers"),
        ({1: np.ones((3, 60, 12))}, {}, "one person's table"),
        ({1: series(0), 2: nib.Nifti1Image(np.ones((2, 2, 2, 2)), None)}, {}, "one kind for every"),
        ({1: series(0)}, {"task": "rest"}, "task='rest' matches no file"),
    ],
)
def test_mistakes(tmp_path, given, options, message):
    with pytest.raises(InputError, match=message):
        fmri.prepare(given, participants=PEOPLE, out=tmp_path, **options)
