"""Data frames, arrays, images and Raws give what their files give."""

import mne
import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError, eeg, fmri
from neurotrait.cohorts.overlap import sources_of
from neurotrait.eeg.reading import formats
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.fmri.preparing import connectome
from neurotrait.fmri.reading import arrays
from neurotrait.matching.people import match_people
from neurotrait.simulation import scans, signals
from neurotrait.study.people.arms import select_part
from neurotrait.tables.participants import read_participants

pytestmark = pytest.mark.usefixtures("no_figures")

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True, "jobs": 1}
PEOPLE = pd.DataFrame({"participant_id": ["sub-1", "sub-2", "sub-3"], "sex": ["F", "M", None]})
rng_of = np.random.default_rng


def series(seed):
    return signals.parcel_series(60 + seed, 12, [], 0, rng_of(seed))


def raw(seed):
    data = 1e-6 * signals.eeg_signals(20, 200, [], 0, rng_of(seed))
    return mne.io.RawArray(data, mne.create_info(list(SCALP), 200, "eeg"), verbose="error")


def both_ways(prepare, folder, people, save, suffix, **options):
    (folder / "raw").mkdir()
    for id_, runs in people.items():
        for number, run in enumerate(runs if isinstance(runs, list) else [runs]):
            save(folder / f"raw/sub-{id_}_run-{number}{suffix}", run)
    PEOPLE.to_csv(folder / "p.csv", index=False)
    files = prepare(folder / "raw", participants=folder / "p.csv", out=folder / "a", **options)
    held = prepare(people, participants=PEOPLE, out=folder / "b", **options)
    pd.testing.assert_frame_equal(held.participants, files.participants)
    assert len(held.excluded) == len(files.excluded)
    return held, files


def count_calls(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def test_a_data_frame_reads_as_its_file(tmp_path):
    path = tmp_path / "p.csv"
    path.write_text("SUB_ID,Sex,age,dx,site\n7, F,30.5,1,a\n,,,,\n8,M,,,N/A\n9,w,0.001,2,b\n")
    frame = pd.read_csv(path)
    for given in (frame, frame.set_index("SUB_ID"), frame.astype({"site": "category"})):
        pd.testing.assert_frame_equal(read_participants(given), read_participants(path))
    pd.testing.assert_frame_equal(frame, pd.read_csv(path))
    with pytest.raises(InputError, match="the data frame has no column named participant_id"):
        read_participants(frame.drop(columns="SUB_ID"))


def test_matching_and_studies_take_data_frames(fmri_cohort):
    options = {"target": "group", "on": ["age"], "exact": [], "caliper": ["age=2"], "where": []}
    options |= {"family": None, "split": None, "id_column": None, "seed": 0}
    frame = pd.read_csv(fmri_cohort.path / "participants.tsv", sep="\t")
    matched = match_people([frame], **options).table
    pd.testing.assert_frame_equal(matched, match_people([fmri_cohort], **options).table)
    sample = select_part(fmri_cohort, "fMRI cohort", matched, target="group", groups="pair").sample
    assert len(matched) < 40
    assert sorted(sample.table["participant_id"]) == sorted(matched["participant_id"])
    coded = match_people([frame], **options, codes=["group:planted=case"]).table
    assert set(coded["group"]) == {"case", "control"}


@pytest.mark.parametrize(
    ("convert", "save", "suffix"),
    [
        (np.transpose, np.save, ".npy"),
        (lambda s: np.corrcoef(s.T), np.save, ".npy"),
        (
            lambda s: pd.DataFrame(s, columns=list("abcdefghijkl")).sample(
                frac=1, axis=1, random_state=len(s)
            ),
            lambda path, table: table.to_csv(path),
            ".csv",
        ),
    ],
)
def test_arrays(tmp_path, convert, save, suffix):
    people = {2: [convert(series(0)), convert(series(1))], 1: convert(series(2))}
    held, files = both_ways(fmri.prepare, tmp_path, people | {9: convert(series(3))}, save, suffix)
    np.testing.assert_array_equal(held.array("connectomes"), files.array("connectomes"))
    pd.testing.assert_frame_equal(held.parcels, files.parcels)
    assert held.excluded["participant_id"].tolist() == ["9", "sub-3"]


def test_images(tmp_path):
    atlas = scans.template_atlas(12, step=5)
    atlas.to_filename(tmp_path / "atlas.nii")
    people = {i: scans.bold(atlas, series(i), rng_of(i))[0] for i in (1, 2)}
    people[3] = atlas
    held, files = both_ways(
        fmri.prepare,
        tmp_path,
        people,
        lambda path, image: image.to_filename(path),
        ".nii",
        atlas=tmp_path / "atlas.nii",
        confounds="none",
        band=(0.01, 0.2),
        jobs=1,
    )
    np.testing.assert_allclose(held.array("connectomes"), files.array("connectomes"), atol=1e-6)
    assert "a run has four axes" in held.excluded["reason"].item()


def test_cifti_images(tmp_path):
    brain = nib.cifti2.BrainModelAxis.from_mask(np.ones(12), "cortex_left")
    labels = nib.cifti2.LabelAxis(["a"], {k: (f"p{k}", (0, 0, 0, 1)) for k in range(5)})
    atlas = nib.Cifti2Image(1.0 + np.arange(12)[None] // 3, (labels, brain))
    atlas.to_filename(tmp_path / "a.dlabel.nii")
    people = {
        i: nib.Cifti2Image(series(i), (nib.cifti2.SeriesAxis(0, 2, 60 + i), brain)) for i in (1, 2)
    }
    held, files = both_ways(
        fmri.prepare,
        tmp_path,
        people,
        lambda path, image: image.to_filename(path),
        ".dtseries.nii",
        atlas=tmp_path / "a.dlabel.nii",
        confounds="drift",
    )
    assert held.parcels["name"].tolist() == ["p1", "p2", "p3", "p4"]
    np.testing.assert_allclose(held.array("connectomes"), files.array("connectomes"), atol=1e-6)


def test_raws(tmp_path):
    cut = raw(0).crop(2).set_annotations(mne.Annotations(8, 0, "boundary"))
    people = {1: [cut, raw(1)], 2: raw(2), 3: raw(3).drop_channels("Cz")}
    before = cut.get_data()

    def save(path, own):
        own.save(path, fmt="double", verbose="error")

    held, files = both_ways(eeg.prepare, tmp_path, people, save, "_eeg.fif", **SHORT)
    parts = [cohort.table("recordings")["part"] for cohort in (held, files)]
    for ours, theirs in zip(*parts, strict=True):
        expected = files.array(f"parts/{theirs}.signal")
        np.testing.assert_allclose(held.array(f"parts/{ours}.signal"), expected, atol=1e-5)
    assert held.table("recordings")["windows"].tolist() == [3, 3, 3]
    assert "lacks the electrodes Cz" in held.excluded["reason"].item()
    np.testing.assert_array_equal(cut.get_data(), before)


def test_worker_processes_take_data_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.workers._START_SECONDS", 1e-9)
    people = {1: raw(1), 2: raw(2)}
    one, two = (
        eeg.prepare(people, participants=PEOPLE, out=tmp_path / str(jobs), **SHORT | {"jobs": jobs})
        for jobs in (1, 2)
    )
    assert one.manifest["fingerprint"] == two.manifest["fingerprint"]


def test_only_changed_data_are_read_again_and_each_connectome_is_built_once(tmp_path, monkeypatch):
    people = {i: series(i) for i in (1, 2, 3)}
    first = sources_of(fmri.prepare(people, participants=PEOPLE, out=tmp_path / "a"))
    people[2][:, 1] = people[2][:, 0] + people[2][:, 1]
    read = count_calls(monkeypatch, arrays, "read_array")
    built = count_calls(monkeypatch, connectome, "from_timeseries")
    cohort = fmri.prepare(people, participants=PEOPLE, out=tmp_path / "a")
    assert (len(read), len(built)) == (1, 3)
    expected = np.arctanh(np.corrcoef(people[2].T)[0, 1])
    assert cohort.array("connectomes")[0, 1, 1] == pytest.approx(expected, abs=1e-6)
    # Otherwise equal ids in any two such cohorts would count as one person.
    other = fmri.prepare({1: series(4), 2: series(5)}, participants=PEOPLE, out=tmp_path / "b")
    assert first == sources_of(cohort) != sources_of(other)


def test_a_second_run_opens_only_changed_recordings(tmp_path, monkeypatch):
    for id_ in (1, 2):
        raw(id_).save(tmp_path / f"sub-{id_}_eeg.fif", verbose="error")
    eeg.prepare(tmp_path, participants=PEOPLE, out=tmp_path / "c", **SHORT)
    raw(3).save(tmp_path / "sub-2_eeg.fif", overwrite=True, verbose="error")
    opened = count_calls(monkeypatch, formats, "_open_with_mne")
    eeg.prepare(tmp_path, participants=PEOPLE, out=tmp_path / "c", **SHORT)
    assert {path.name for (path,) in opened} == {"sub-2_eeg.fif"}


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
        ({1: series(0), 2: nib.Nifti1Image(np.ones((2,) * 4), None)}, {}, "one kind for everyone"),
        ({1: series(0)}, {"task": "rest"}, "--task rest matches no file"),
    ],
)
def test_mistakes(tmp_path, given, options, message):
    with pytest.raises(InputError, match=message):
        fmri.prepare(given, participants=PEOPLE, out=tmp_path, **options)
