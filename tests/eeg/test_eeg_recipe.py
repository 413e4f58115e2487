"""The band, bad channels, older recipes, and files too large to load."""

import shutil
import tracemalloc
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from eeg_helpers import stored_signal, windows_of
from scipy import signal, stats

import neurotrait
from neurotrait import Cohort, InputError, eeg
from neurotrait.eeg.features.windows import bands_of
from neurotrait.eeg.preparing import artifacts, bad_channels, band, clean
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.eeg.reading import edf, formats, marks
from neurotrait.eeg.reading.channels import EARS, SCALP, electrode
from neurotrait.reporting import write_report
from neurotrait.simulation import signals

pytestmark = pytest.mark.usefixtures("no_figures")

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True, "jobs": 1}
PLAIN = Recipe(SCALP, crop=(0, 100), window=6, asr_cutoff=None)


def noise(seed=0, rate=100, seconds=20):
    """Return (19, samples) microvolts of reddish noise."""
    return signals.eeg_signals(seconds, rate, [], 0, np.random.default_rng(seed))


def raw_of(data, rate=100, bads=(), names=SCALP + EARS):
    info = mne.create_info(list(names[: len(data)]), rate, "eeg")
    info["bads"] = list(bads)
    return mne.io.RawArray(1e-6 * data, info, verbose="error")


def prepared(data, rate=100, bads=(), recipe=PLAIN):
    """Prepare (channels, samples) microvolts. Return the signal, and the record of measures."""
    (source,) = formats.hold_recordings({"a": raw_of(data, rate, bads)}).values()
    result = prepare_recording(source, recipe)
    return result.arrays["signal"], result.record


def correlations(z_scores, clean_data):
    """Return each channel's correlation between a prepared signal and `clean_data`, prepared."""
    expected, _ = prepared(clean_data)
    return (z_scores * expected).mean(axis=1)  # both are z-scored


def with_added(data, electrodes, added):
    """Return a copy of the scalp's channels, with one signal added at some electrodes."""
    changed = data.copy()
    changed[np.isin(SCALP, electrodes)] += added
    return changed


def cohort_of(raws, out, **options):
    """Prepare a cohort with a person for each Raw."""
    people = {f"{out.name}{number}": raw for number, raw in enumerate(raws)}
    table = pd.DataFrame({"participant_id": list(people)})
    return eeg.prepare(people, participants=table, out=out, **options)


def findings(data):
    """Return the electrodes by what is wrong with them, without the empty lists."""
    names = (SCALP + EARS)[: len(data)]
    faults = bad_channels.find_bad([data], names, (1, 45), marked=(), constant=())
    return {fault: electrodes for fault, electrodes in faults._asdict().items() if electrodes}


@pytest.fixture(scope="module")
def real(data):
    """Twenty seconds at rest against linked ears, at 100 Hz."""
    recording = formats.open_recording(data / "eeg/eegmat/sub-01.edf")
    by_name = {electrode(channel.label): channel for channel in recording.signals}
    rows = recording.read([by_name[name] for name in SCALP], 10, 30)
    return clean.high_pass(np.array([band.resample_below(row, 125, 45) for row in rows]), 1)


@pytest.mark.parametrize("rate", [95, 100, 128, 250, 2048])
@pytest.mark.parametrize("mains", [49.9, 60.1])
def test_strong_mains_goes_at_every_rate(rate, mains):
    """At 95 and 100 Hz, the source itself has folded it into the band."""
    rng = np.random.default_rng(0)
    time = np.arange(20 * rate) / rate
    quiet = signal.resample(noise()[0], len(time))
    hum = 300 * np.sin(2 * np.pi * mains * time + rng.uniform(0, 6))
    for harmonic in (2 * mains, 3 * mains, 5 * mains):
        if harmonic < rate / 2:
            hum += 30 * np.sin(2 * np.pi * harmonic * time)
    expected = band.resample_below(quiet, rate, 45)
    filtered = band.resample_below(quiet + hum, rate, 45)
    tolerance = 0.02 if rate <= 100 else 1e-4
    assert np.var(filtered - expected) < tolerance * np.var(expected)


def test_the_source_rate_leaves_no_trace():
    rng = np.random.default_rng(0)
    hertz = rng.uniform(0.5, 47.4, (300, 1))
    phases = rng.uniform(0, 7, (300, 1))

    def resampled_from(rate):
        waves = np.sin(2 * np.pi * hertz * np.arange(int(12 * rate)) / rate + phases).sum(0)
        return band.resample_below(waves, rate, 45)[100:-100]

    fast = resampled_from(1000)
    for rate in (95, 100, 128, 487.5):
        assert np.std(resampled_from(rate) - fast) < 0.005 * np.std(fast)


def test_a_chosen_band_is_passed_and_named(tmp_path):
    white = np.random.default_rng(0).normal(0, 20, (19, 8000))
    cohort = cohort_of([raw_of(white, 200)], tmp_path / "c", band=(4, 25), **SHORT)
    hertz, power = signal.welch(stored_signal(cohort), 100, nperseg=200)
    mid_band_power = power[:, (hertz >= 12) & (hertz < 20)].mean()
    gain = dict(zip(hertz, np.sqrt(power.mean(axis=0) / mid_band_power), strict=True))
    assert [gain[4], gain[15], gain[25]] == pytest.approx([0.5, 1, 0.5], abs=0.06)
    assert max(gain[1], gain[29], gain[45]) < 0.01
    assert "band-pass filtered from 4 to 25 Hz" in cohort.report.read_text("utf-8")

    bands = windows_of(cohort, SCALP).bands
    assert bands == {"theta": (4, 8), "alpha": (8, 12), "beta": (12, 25)}
    assert bands_of(100, bands).sum(0).tolist() == [4, 4, 14]


@pytest.mark.parametrize("edges", [(1, 50), (0, 45), (45, 1), (1, float("nan")), 45])
def test_an_impossible_band_is_refused(tmp_path, edges):
    with pytest.raises(InputError, match="^(`band`|band=)"):
        eeg.prepare(tmp_path, out=tmp_path / "c", band=edges)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 5}, "`window` must be between 6 and 1,200"),
        ({"window": "long"}, "`window` must be a number"),
        ({"asr_cutoff": 0}, "`asr_cutoff` must be between 1 and 1,000"),
        ({"crop": (0, 59)}, r"crop=\(0, 59\): .* one window \(60 s\) apart"),
        ({"crop": 60}, "`crop` takes 2 values"),
        ({"select": "eyesclosed"}, "select='eyesclosed': write a key"),
        ({"codes": "sex:1=male,1=female"}, "two meanings"),
        ({"jobs": 0}, "`jobs` must be between"),
    ],
)
def test_an_impossible_option_is_refused_before_any_file_is_sought(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        eeg.prepare(tmp_path / "absent", out=tmp_path / "c", **options)


def test_slow_recordings_never_share_a_cohort_with_a_wider_band(tmp_path):
    slow = [raw_of(noise(seed, rate), rate) for seed, rate in enumerate([64, 80])]
    assert cohort_of(slow, tmp_path / "slow", **SHORT).summary["band"] == [1, 30]
    mixed = cohort_of([slow[0], raw_of(noise())], tmp_path / "mixed", **SHORT)
    assert mixed.summary["band"] == [1, 45]
    assert "--band 1 30 would keep it" in mixed.excluded["reason"].item()


@pytest.mark.parametrize("edges", [(1, 45), (1, 20)])
def test_asr_calibrates_on_band_limited_and_interpolated_data(edges):
    def filtered(data):
        rows = np.array([band.resample_below(row, 200, edges[1]) for row in data])
        bad_channels.interpolate([rows], SCALP, ["C3"])
        return clean.high_pass(rows, edges[0])

    with_bursts, no_bursts = signals.eeg_with_artefacts(19, 90, 200, 0.1, np.random.default_rng(0))
    spoiled = filtered(with_bursts)
    expected = filtered(no_bursts)
    repair = artifacts.repair([spoiled], 100, 20)
    assert repair.rank == 18
    assert np.std(repair.stretches[0] - expected) < 0.15 * np.std(spoiled - expected)
    assert artifacts.repair([expected], 100, 20).share < 0.02


@pytest.mark.parametrize("fault", ["marked", "flat", "noisy"])
def test_a_bad_channel_is_interpolated_as_mne_does(real, fault):
    row = SCALP.index("C3")
    spoiled = real.copy()
    spoiled[row] = {"marked": np.nan, "flat": 7, "noisy": 10 * noise()[0]}[fault]
    z_scores, record = prepared(spoiled, bads=["C3"] if fault == "marked" else [])
    assert record[f"{fault}_channels"] == "C3"
    assert record["n_interpolated"] == 1

    raw = raw_of(real, bads=["C3"])
    montages = mne.channels.get_builtin_montages()
    raw.set_montage("colin27_1020" if "colin27_1020" in montages else "standard_1020")
    by_mne = 1e6 * raw.interpolate_bads(origin="auto", verbose="error").get_data()
    assert correlations(z_scores, by_mne).min() > 0.995
    assert np.delete(correlations(z_scores, real), row).min() > 0.99


def test_what_is_large_or_small_for_a_reason_is_not_bad(real):
    time = np.arange(real.shape[1]) / 100
    blinks = 400 * np.exp(-(((time % 1.3 - 0.5) / 0.08) ** 2))
    for electrodes, added in [
        (["Fp1", "Fp2"], blinks),
        (["O1", "O2"], 150 * np.sin(2 * np.pi * 10 * time)),
        (["T7"], 50 * np.sin(2 * np.pi * 6.3 * time)),  # eight times the median channel
    ]:
        assert findings(with_added(real, electrodes, added)) == {}
    ear = 0.1 * noise()[0]
    assert findings(np.vstack([real, ear, -ear])) == {}
    assert findings(np.vstack([real, 0.01 * ear, -0.01 * ear])) == {"reference": ["A1", "A2"]}


def test_a_huge_channel_is_found_though_its_noise_is_narrow(real):
    row = SCALP.index("T7")
    time = np.arange(real.shape[1]) / 100
    slow = signal.sosfiltfilt(signal.butter(4, (1, 8), "band", fs=100, output="sos"), noise()[0])
    for added in (slow, np.sin(2 * np.pi * 16.7 * time)):
        spoiled = with_added(real, ["T7"], 20 * real[row].std() * added / added.std())
        z_scores, record = prepared(spoiled)
        assert record["noisy_channels"] == "T7"
        assert np.delete(correlations(z_scores, real), row).min() > 0.98


def test_loose_electrodes_that_share_their_noise_are_found(real):
    loose = ["F8", "P4"]
    assert findings(with_added(real, loose, 30 * noise()[0])) == {"noisy": loose}


def test_a_stored_reference_is_kept_and_a_dead_cz_is_not(real):
    row = SCALP.index("Cz")
    for potentials in (real, noise()):
        z_scores, record = prepared(potentials - potentials[row])
        assert record["stored_reference"] == "Cz"
        assert record["n_interpolated"] == 0
        expected, _ = prepared(potentials)
        np.testing.assert_allclose(z_scores, expected, atol=1e-4)
    for dead in (real.copy(), real - real.mean(0), noise()):
        dead[row] = 0
        assert findings(dead) == {"flat": ["Cz"]}


@pytest.mark.parametrize("count", [4, 18])
def test_too_many_bad_channels_exclude_a_recording(count):
    with pytest.raises(InputError, match="marked bad"):
        prepared(noise(), bads=SCALP[: count + 1])
    partly_flat = noise()
    partly_flat[:count] = 0
    with pytest.raises(InputError, match=f"{count} bad channels"):
        prepared(partly_flat)


def test_marks_in_bids_and_fif_count_and_an_edit_redoes_that_recording(tmp_path):
    root = tmp_path / "bids"
    out = tmp_path / "cohort"
    for number in (1, 2, 3):
        path = root / f"sub-{number}/eeg/sub-{number}_task-rest_eeg.fif"
        path.parent.mkdir(parents=True)
        raw_of(noise(number), bads=["O2"] if number == 3 else []).save(path, verbose="error")
    (root / "participants.tsv").write_text("participant_id\nsub-1\nsub-2\nsub-3\n")
    (root / "task-rest_channels.tsv").write_text("name\tstatus\nF3\tbad\nECG\tbad\n")
    (root / "task-other_channels.tsv").write_text("name\tstatus\nF4\tbad\n")
    table = root / "sub-1/eeg/sub-1_task-rest_channels.tsv"
    table.write_text("name\ttype\tstatus\nF3\tEEG\tgood\nT3\tEEG\tBad\nCz\tEEG\tn/a\n")
    before = eeg.prepare(root, out=out, **SHORT).table("recordings")
    assert before["marked_channels"].tolist() == ["T7", "F3", "F3 O2"]

    table.write_text("name\tstatus\nPz\tbad\nECG\tunknown\n")
    cohort = eeg.prepare(root, out=out, **SHORT)
    after = cohort.table("recordings")
    assert after["marked_channels"][0] == "Pz"
    assert (after["part"] == before["part"]).tolist() == [False, True, True]
    page = cohort.report.read_text("utf-8")
    assert "4 channels, in 3 recordings" in page
    assert "marked bad: F3 O2" in page

    table.write_text("name\tstatus\nPz\tso-so\n")
    reasons = eeg.prepare(root, out=tmp_path / "other", **SHORT).excluded["reason"]
    assert "status 'so-so' for Pz" in reasons.item()


def test_a_mark_added_to_a_raw_is_seen(tmp_path):
    raw = raw_of(noise())
    cohort_of([raw], tmp_path / "c", **SHORT)
    raw.info["bads"] = ["Fz"]
    recordings = cohort_of([raw], tmp_path / "c", **SHORT).table("recordings")
    assert recordings["marked_channels"].item() == "Fz"


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_study_serves_recordings_prepared_like_it(tmp_path, version):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/v{version}/folders.tar.xz", tmp_path)
    study = tmp_path / "eeg-study"
    old = tmp_path / "eeg-cohort"
    hum = 50 * np.sin(2 * np.pi * 50 * np.arange(5000) / 250)
    gain_by_channel = noise()[:, :1]
    data = noise(rate=250) + hum * gain_by_channel
    raws = [raw_of(data, 250, bads=["C3"])]

    alike = cohort_of(raws, tmp_path / "alike", like=study, jobs=1)
    centred = data[:, :1500] - data[:, :1500].mean(1, keepdims=True)
    expected = signal.resample_poly(centred, 2, 5, axis=1, padtype="line")
    sections = signal.butter(4, 1, "highpass", fs=100, output="sos")
    expected = signal.sosfiltfilt(sections, expected, padlen=300)
    expected = stats.zscore(expected - expected.mean(axis=0), axis=1)
    np.testing.assert_allclose(stored_signal(alike), expected, atol=1e-5)
    assert len(neurotrait.predict(study, alike, out=tmp_path / "p.tsv", device="cpu")) == 1
    pool = neurotrait.pool([old, alike], out=tmp_path / "pool", jobs=1)
    assert Recipe.of(pool.summary) == Recipe.of(Cohort.open(old).summary)
    page = write_report(Cohort.open(old)).read_text("utf-8")
    assert "high-pass filtered at 1 Hz" in page
    assert "Bad channels were not interpolated" in page

    today = cohort_of(raws, tmp_path / "today", **SHORT | {"crop": (0, 6)})
    with pytest.raises(
        InputError, match=r"band 1 to 45 Hz and bad channels interpolated.*like='FOLDER'"
    ):
        neurotrait.predict(study, today, out=tmp_path / "q.tsv", device="cpu")
    with pytest.raises(InputError, match="like='FOLDER'"):
        neurotrait.pool([old, today], out=tmp_path / "mixed", jobs=1)
    with pytest.raises(InputError, match="only a 1 Hz high-pass, but the other options"):
        cohort_of(raws, tmp_path / "clash", like=old, band=(1, 45))
    with pytest.raises(InputError, match="not an EEG study or cohort"):
        cohort_of(raws, tmp_path / "wrong", like=tmp_path / "fmri-study")


def test_like_copies_every_choice_and_asks_about_a_pools_crop(tmp_path):
    options = {"window": 7, "band": (2, 30), "asr_cutoff": 9, "channels": 19, "jobs": 1}
    first = cohort_of([raw_of(noise(0))], tmp_path / "a", crop=(1, 19), **options)
    with_ears = raw_of(np.vstack([noise(1), noise(2)[:2]]))
    second = cohort_of([with_ears], tmp_path / "b", like=first, crop=(0, 18), jobs=1)
    expected = Recipe(SCALP, crop=(0, 18), window=7, asr_cutoff=9, band=(2, 30))
    assert Recipe.of(second.summary) == expected
    with pytest.raises(InputError, match=r"crop=\(0, 6\): .* one window \(7 s\) apart"):
        cohort_of([with_ears], tmp_path / "c", like=first, crop=(0, 6))
    pool = neurotrait.pool([first, second], out=tmp_path / "pool", jobs=1)
    with pytest.raises(InputError, match="Add `crop`"):
        cohort_of([with_ears], tmp_path / "c", like=pool)


@pytest.mark.parametrize("ending", ["edf", "bdf", "vhdr", "fif"])
def test_a_dense_file_is_read_in_parts(tmp_path, monkeypatch, ending):
    data = np.random.default_rng(0).normal(0, 20, (128, 12 * 2000))
    names = [f"E{number}" for number in range(128)]
    scalp_rows = slice(3, 117, 6)
    names[scalp_rows] = SCALP
    path = tmp_path / f"a_eeg.{ending}"
    raw = raw_of(data, 2000, names=names)
    if ending == "fif":
        raw.save(path, verbose="error")
    else:
        raw.export(path, verbose="error")
    recipe = Recipe(SCALP, crop=(1.3, 12), window=6, asr_cutoff=None, band=None, interpolate=False)
    expected, _ = prepared(data[scalp_rows], 2000, recipe=recipe)
    prepare_recording(path, recipe)  # so that no import is measured

    monkeypatch.setattr(formats, "_MOST_KEPT", 100_000)
    monkeypatch.setattr(formats, "_MOST_DECODED", 2**18)
    monkeypatch.setattr(edf, "_MOST_MAPPED_BYTES", 2**21)
    tracemalloc.start()
    z_scores = prepare_recording(path, recipe).arrays["signal"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < data.nbytes / 3
    np.testing.assert_allclose(z_scores, expected, atol=1e-3)


def test_a_bdf_file_is_split_at_its_annotations(tmp_path):
    channels = [edfio.BdfSignal(noise()[0], 100, label="Cz")]
    annotations = [edfio.EdfAnnotation(8, 0, "boundary")]
    edfio.Bdf(channels, annotations=annotations).write(tmp_path / "a.bdf")
    assert formats.open_recording(tmp_path / "a.bdf").stretches == [(0, 0, 8), (8, 8, 20)]


@pytest.mark.parametrize("naming", ["neuromag", "bids"])
def test_a_split_fif_file_is_one_recording(tmp_path, naming):
    raw = raw_of(noise(rate=500, seconds=40), 500)
    raw.save(tmp_path / "sub-7_eeg.fif", split_size="1.5MB", split_naming=naming, verbose="error")
    assert len(list(tmp_path.glob("*.fif"))) > 2
    (tmp_path / "participants.tsv").write_text("participant_id\nsub-7\n")
    cohort = eeg.prepare(tmp_path, out=tmp_path / "c", **SHORT)
    assert cohort.table("recordings")["seconds"].tolist() == [40]


@pytest.mark.parametrize("error", [MemoryError(), OSError(5, "Input/output error")])
def test_a_passing_error_is_not_called_damage(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(mne.io, "read_raw", fail)
    monkeypatch.setattr(Path, "open", fail)
    with pytest.raises(type(error)):
        formats.open_recording(tmp_path / "a.fif")
    with pytest.raises(type(error)):
        formats.patient(tmp_path / "a.edf")


def test_a_title_above_a_table_of_channels_hides_no_mark(tmp_path):
    table = tmp_path / "channels.tsv"
    table.write_text("Channels of one visit\n\nName;Status\nO1;good\nT7;BAD\n")
    assert marks.marked_bad([table], ["O1", "T7"]) == ["T7"]
