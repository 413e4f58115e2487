"""EEG formats and corpora."""

import shutil

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from eeg_helpers import SHORT, stored_signal, windows_of

from neurotrait import InputError, eeg
from neurotrait.eeg.reading import corpora, formats
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.simulation import signals

pytestmark = pytest.mark.usefixtures("no_figures")


def window_starts(cohort):
    return windows_of(cohort, SCALP).starts.tolist()


def edf_signals(data, names):
    return [edfio.EdfSignal(row, 100, label=name) for name, row in zip(names, data, strict=True)]


@pytest.mark.parametrize(
    ("name", "n_signals", "rates", "seconds", "first_sample", "sex"),
    [
        ("formats/MB0400FU.EDF", 25, {200}, 29, -193.161, None),
        ("formats/chtypes_edf.edf", 42, {200}, 5, 97.266, None),
        ("formats/test_edf_stim_channel.edf", 25, {128}, 9.59375, 175940.656, None),
        ("formats/duplicate_channel_labels.edf", 3, {250}, 10, 44.6, None),
        ("formats/subsecond_starttime.edf", 3, {512}, 5, 6.247, "female"),
        ("formats/test_uneven_samp.edf", 2, {100, 12.8}, 110, 0, None),
        ("formats/test_bdf_stim_channel.bdf", 4, {500}, 10, 9081.949, None),
        ("formats/mixed_rates_4s.bdf", 5, {500, 400, 250, 487.5, 499.5}, 4, 31.411, None),
        ("formats/test_old_layout_latin1_software_filter.vhdr", 29, {250}, 1.004, 5.22, None),
        ("formats/Analyzer_nV_Export.vhdr", 32, {500}, 0.004, -9.599, None),
        ("formats/test_raw_2021.set", 3, {128}, 1281 / 128, -15.091, None),
        ("formats/test_bin_cropped_raw.fif", 33, {1000}, 0.5, -23.5, None),
    ],
)
def test_real_files_read_as_stated(data, name, n_signals, rates, seconds, first_sample, sex):
    recording = formats.open_recording(data / "eeg" / name)
    assert len(recording.signals) == n_signals
    assert {signal.rate for signal in recording.signals} == rates
    assert recording.seconds == pytest.approx(seconds)
    channel = recording.signals[0]
    (samples,) = recording.read([channel], 0, seconds)
    to_microvolts = 1e6 if channel.unit == "V" else 1
    assert samples[0] * to_microvolts == pytest.approx(first_sample, abs=0.01)
    assert formats.patient(data / "eeg" / name).sex == sex


def test_every_real_file_is_kept_or_listed_with_its_cause(data, tmp_path):
    folder = data / "eeg/formats"
    ids = [file.stem for file in folder.iterdir() if file.suffix.lower() in formats.SUFFIXES]
    (tmp_path / "p.csv").write_text("\n".join(["participant_id", *ids]))
    cohort = eeg.prepare(folder, participants=tmp_path / "p.csv", out=tmp_path / "c", **SHORT)
    assert cohort.participants["participant_id"].tolist() == ["MB0400FU"]
    reasons = dict(cohort.excluded.to_numpy())
    # Half of this file is flat, and in the rest four channels are 16 to 350 times too large.
    assert "4 bad channels (noisy: F8, P4, P8, O1)" in reasons.pop("test_edf_stim_channel")
    assert "too short" in reasons.pop("chtypes_edf")
    assert "no signal" in reasons["SC4001EC-Hypnogram"]
    assert len(reasons) == 10
    assert all("lacks the electrodes" in reason for reason in reasons.values())


def test_a_table_outranks_a_header(data, tmp_path):
    folder = data / "eeg/originals"
    cohort = eeg.prepare(
        folder, participants=folder / "subject-info.csv", out=tmp_path, crop=(0, 100)
    )
    assert cohort.participants["Gender"].tolist() == ["male", "female"]
    assert cohort.table("disagreements")["file_says"].tolist() == ["female", "male"]
    assert cohort.table("recordings")["seconds"].tolist() == [62, 80]


def test_nmt_labels_give_their_counts(data, tmp_path):
    labels = pd.read_csv(data / "eeg/nmt_labels/Labels.csv")
    for row in labels.itertuples():
        is_misfiled = row.recordname == "0000003.edf"
        folder = tmp_path / ("abnormal" if is_misfiled else row.label) / row.loc
        folder.mkdir(parents=True, exist_ok=True)
        (folder / row.recordname).touch()
    shutil.copyfile(data / "eeg/nmt_labels/Labels.csv", tmp_path / "Labels.csv")
    corpus = corpora.find_corpus(tmp_path, [], None, {})
    rows, disagreements = corpora.describe(corpus, list(corpus.intake.files))
    counts = rows.groupby(["split", "pathology", "sex"]).size().tolist()
    assert counts == [30, 60, 28, 67, 125, 200, 625, 1281]
    assert corpus.name == "NMT"
    assert len(rows) == 2417
    assert rows["sex"].isna().sum() == 1
    assert disagreements["participant_id"].tolist() == ["0000003"]


def test_temple_layouts(tmp_path):
    patient_fields = {
        "01_tcp_ar/099/00009932/s004_2014_09_30/00009932_s004_t013.edf": "F 01-JAN-1961 x Age:53",
        "edf/003/aaaaaalr/s001_2003/02_tcp_le/aaaaaalr_s001_t000.edf": "M 01-JAN-0000 x Age:999",
        "edf/003/aaaaaalr/s001_2004/02_tcp_le/aaaaaalr_s001_t000.edf": "M 01-JAN-0000 x Age:0.0109",
        "edf/train/normal/01_tcp_ar/101/00010194/s001_2013_01_09/00010194_s001_t001.edf": "X X X",
        "edf/eval/abnormal/01_tcp_ar/x_aaaaaaav_s004_t000.edf": "F 01-JAN-0000 x Age:7",
    }
    for name, patient in patient_fields.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{'0':8}{'id ' + patient:80}")
    corpus = corpora.find_corpus(tmp_path, [], None, {})
    rows, _ = corpora.describe(corpus, list(patient_fields))
    assert rows.fillna("?").to_numpy().tolist() == [
        ["00009932", "female", "53", "?", "?"],
        ["aaaaaalr", "male", "?", "?", "?"],
        ["aaaaaalr", "male", "0.0109", "?", "?"],
        ["00010194", "?", "?", "normal", "train"],
        ["aaaaaaav", "female", "7", "abnormal", "eval"],
    ]


def test_every_format_gives_the_same_array_in_a_bids_folder(tmp_path):
    data = signals.eeg_signals(20, 200, [], 0, np.random.default_rng(0))
    raw = mne.io.RawArray(1e-6 * data, mne.create_info(list(SCALP), 200, "eeg"), verbose="error")
    arrays = {}
    for ending in ("edf", "bdf", "vhdr", "set", "fif"):
        root = tmp_path / ending
        path = root / f"sub-1/eeg/sub-1_task-rest_eeg.{ending}"
        path.parent.mkdir(parents=True)
        (root / "participants.tsv").write_text("participant_id\nsub-1\n")
        (path.parent / "sub-1_task-oddball_eeg.edf").touch()
        if ending == "fif":
            raw.save(path, verbose="error")
        else:
            raw.export(path, verbose="error")
        arrays[ending] = stored_signal(eeg.prepare(root, out=tmp_path / f"{ending}-out", **SHORT))
        np.testing.assert_allclose(arrays[ending], arrays["edf"], atol=2e-3, err_msg=ending)

    # The FIF file, which came last, is now given a break.
    raw.set_annotations(mne.Annotations(8, 0, "boundary"))
    raw.save(path, overwrite=True, verbose="error")
    cohort = eeg.prepare(root, out=tmp_path / "cut", **SHORT)
    assert stored_signal(cohort).shape == (19, 2000)
    assert window_starts(cohort) == [0, 800, 1400]


def test_common_channels_equal_preparing_with_them(tmp_path):
    (tmp_path / "raw").mkdir()
    for seed in range(2):
        data = np.random.default_rng(seed).standard_normal((21, 1000)) * np.arange(1, 22)[:, None]
        edfio.Edf(edf_signals(data, SCALP + EARS)).write(tmp_path / f"raw/{seed}.edf")
    with pytest.raises(InputError, match="Give `participants`"):
        eeg.prepare(tmp_path / "raw", out=tmp_path / "c", **SHORT)
    (tmp_path / "raw/participants.tsv").write_text("participant_id\ty\n0\ta\n1\tb\n")
    batches = {}
    for count in (19, 21):
        cohort = eeg.prepare(tmp_path / "raw", out=tmp_path / str(count), channels=count, **SHORT)
        windows = windows_of(cohort, SCALP)
        batches[count] = windows.load(windows.select())
    np.testing.assert_allclose(batches[19], batches[21], atol=1e-4)


def test_a_table_joins_temple_by_the_patient_in_the_files_name(tmp_path):
    path = tmp_path / "raw/101/00010194/s001_2013_01_09/00010194_s001_t001.edf"
    path.parent.mkdir(parents=True)
    path.touch()
    (tmp_path / "p.csv").write_text("participant_id\n101\n2013\n10194\n")
    corpus = corpora.find_corpus(tmp_path / "raw", [tmp_path / "p.csv"], None, {})
    assert list(corpus.intake.files.values()) == ["10194"]


def test_breaks_and_flat_periods_split_a_recording_and_copies_stay_known(tmp_path):
    data = signals.eeg_signals(50, 100, [], 0, np.random.default_rng(0))
    data[:, 3000:4200] = 0
    annotations = [
        edfio.EdfAnnotation(3, None, "rising edge"),
        edfio.EdfAnnotation(8, 2, "boundary"),
    ]
    edfio.Edf(edf_signals(data, SCALP), annotations=annotations).write(tmp_path / "a.edf")
    (tmp_path / "participants.tsv").write_text("participant_id\na\n")
    cohort = eeg.prepare(tmp_path, out=tmp_path / "c", **SHORT)
    assert stored_signal(cohort).shape[1] == 3800
    assert window_starts(cohort) == [0, 800, 1400, 2000, 2400, 3000]
    cropped = eeg.prepare(tmp_path, out=tmp_path / "d", **SHORT | {"crop": (10, 30)})
    assert cropped.table("recordings")["origin"].equals(cohort.table("recordings")["origin"])
