"""Faults that people meet in their scans and recordings, and the value that must come out."""

import json

import edfio
import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.eeg.reading import corpora
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.fmri.preparing import confounds
from neurotrait.fmri.preparing.signals import Denoiser
from neurotrait.fmri.reading import arrays
from neurotrait.fmri.reading.sources import Run
from neurotrait.simulation.signals import eeg_signals, parcel_series
from neurotrait.stats.permutations import permute_labels
from neurotrait.tables.participants import read_participants

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True}


def write(path, content):
    """Write text, bytes or an array to a file, whose folder need not exist yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        np.save(path, content)
    elif isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        path.write_bytes(content)
    return path


def people(ids, **columns):
    return pd.DataFrame({"participant_id": ids, **columns})


def series(seed):
    """Return (60 volumes, 12 parcels)."""
    return parcel_series(60, 12, [], 0, np.random.default_rng(seed))


def edf_bytes():
    """Return an EDF file of 12 seconds, in uV."""
    rows = eeg_signals(12, 100, [], 0, np.random.default_rng(0))
    channels = [
        edfio.EdfSignal(row, 100, label=name, physical_dimension="uV")
        for name, row in zip(SCALP, rows, strict=True)
    ]
    return edfio.Edf(channels).to_bytes()


def prepared_signal(folder, content):
    """Prepare one EDF file, and return its (channels, samples)."""
    write(folder / "raw/a.edf", content)
    cohort = eeg.prepare(folder / "raw", participants=people(["a"]), out=folder / "out", **SHORT)
    part = cohort.table("recordings")["part"].item()
    return cohort.array(f"parts/{part}.signal")


def read_confounds(folder, content):
    path = write(folder / "confounds.tsv", content)
    return confounds.read_table(Run(path, confounds=path))


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


# Permutations


def test_labels_move_between_people_who_have_two_runs():
    person_of_run = np.repeat(np.arange(20), 2)
    labels = person_of_run < 10
    one_block = np.zeros(40, int)
    labellings = permute_labels(labels, person_of_run, one_block, 400, np.random.default_rng(0))
    permuted = labellings[1:]
    first_runs, second_runs = permuted[:, ::2], permuted[:, 1::2]
    assert (first_runs == second_runs).all()
    assert (permuted.sum(1) == 20).all()
    assert np.abs(permuted.mean(0) - 0.5).max() < 0.1


@pytest.mark.usefixtures("no_figures")
def test_the_floor_of_p_is_stated_and_so_are_the_groups(fmri_cohort, tmp_path):
    def study(permutations):
        return fmri.study(
            fmri_cohort,
            target="group",
            participants=fmri_cohort.participants.rename(columns={"family": "household"}),
            groups="household",
            parcels="2",
            permutations=permutations,
            C=1,
            gamma="scale",
            folds=3,
            out=tmp_path / str(permutations),
        )

    enough = study(permutations=100)
    assert enough.parcels["p_fwe"].item() == pytest.approx(1 / 101)
    page = " ".join(enough.report.read_text("utf-8").split())
    assert "100 permutations, the smallest possible p is" in page
    assert "household" in page
    too_few = study(permutations=9)
    assert "With 9 permutations, no p-value can reach 0.05." in " ".join(too_few.summary["notes"])


# Time series, matrices and confounds


@pytest.mark.usefixtures("no_figures")
def test_one_strong_pair_among_noise_is_not_shrunk(tmp_path):
    values = np.random.default_rng(0).standard_normal((100, 50))
    centred_pair = values[:, :2] - values[:, :2].mean(0)
    first, uncorrelated = np.linalg.qr(centred_pair).Q.T
    r = 0.9
    values[:, 0] = first
    values[:, 1] = r * first + np.sqrt(1 - r**2) * uncorrelated
    cohort = fmri.prepare({"a": values}, participants=people(["a"]), out=tmp_path)
    assert np.tanh(cohort.array("connectomes")[0, 0, 1]) == pytest.approx(r)


def test_mean_motion_skips_the_empty_first_row(tmp_path):
    table = read_confounds(tmp_path, "framewise_displacement\nn/a\n0.1\n0.3\n")
    _, mean_motion = confounds.motion(table, confounds.Denoising())
    assert mean_motion == pytest.approx(0.2)


@pytest.mark.parametrize("title", ["", "Confounds;;\n;;\n", "Motion;Motion;Tissue\n", "# a, b\n"])
def test_a_confounds_table_may_have_a_title(tmp_path, title):
    path = write(tmp_path / "confounds.csv", title + "X;Y;White Matter\n0,5;1;2\n1,5;3;4\n")
    assert confounds.read_table(Run(path, confounds=path)).to_dict("list") == {
        "trans_x": [0.5, 1.5],
        "trans_y": [1, 3],
        "white_matter": [2, 4],
    }


@pytest.mark.parametrize("content", ["csf white_matter\n1 5.5 6.5\n2 7.5 8.5\n", "csf\n1,5\n2,5\n"])
def test_confounds_never_slip_under_another_name(tmp_path, content):
    with pytest.raises(InputError, match="more cells than its header"):
        read_confounds(tmp_path, content)


def test_regression_adds_no_confound_to_a_signal_with_a_large_mean():
    values = 1000 + np.random.default_rng(0).normal(size=(200, 3))
    confound = 500 + np.random.default_rng(1).normal(size=(200, 1))
    residuals = Denoiser(confound).residuals(values)
    for parcel in residuals.T:
        assert np.corrcoef(parcel, confound[:, 0])[0, 1] == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(residuals, values - values.mean(0), atol=0.5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r: np.vstack([r, r.sum(0)]),
        lambda r: r[:, :-1],
        lambda r: np.where(np.arange(12) == 3, np.nan, r),
        lambda r: r - np.eye(12) + 0.1 * np.eye(12, k=1),
    ],
    ids=["total row", "lost column", "empty column", "directed"],
)
def test_a_spoilt_matrix_does_not_pass_for_time_series(tmp_path, spoil):
    path = write(tmp_path / "a.npy", spoil(np.corrcoef(series(0).T)))
    with pytest.raises(InputError, match="not symmetric"):
        arrays.read_array(path)


def test_dead_first_parcels_do_not_look_like_a_diagonal(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 400))
    values[:, :32] = 0
    assert not arrays.read_array(write(tmp_path / "a.npy", values)).record["matrix"]


# Joining files to a table


@pytest.mark.usefixtures("no_figures")
def test_padding_and_a_byte_order_mark_lose_nobody_and_the_unmatched_are_named(tmp_path):
    for seed, id_ in enumerate(["0050772", "0050773", "0050774"]):
        write(tmp_path / f"raw/sub-{id_}/rest.npy", series(seed))
    table = write(tmp_path / "p.tsv", "\ufeffparticipant_id\tage\n50773\t31\n50772\t20\n50775\t9\n")
    cohort = fmri.prepare(tmp_path / "raw", participants=table, out=tmp_path / "cohort")
    assert cohort.participants.to_numpy().tolist() == [["50772", 20], ["50773", 31]]
    expected = np.arctanh(np.corrcoef(series(0).T)[0, 1])
    assert cohort.array("connectomes")[0, 0, 1] == pytest.approx(expected, abs=1e-6)
    assert "50772 = 0050772" in cohort.summary["notes"][0]
    assert cohort.excluded["participant_id"].tolist() == ["sub-0050774", "50775"]
    assert cohort.summary["n_excluded"] == 2


@pytest.mark.usefixtures("no_figures")
def test_accents_stored_apart_make_no_other_person(tmp_path):
    write(tmp_path / "raw/Zoe\u0308.npy", series(0))
    cohort = fmri.prepare(tmp_path / "raw", participants=people(["Zoë"]), out=tmp_path / "cohort")
    assert cohort.participants["participant_id"].tolist() == ["Zoë"]


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("kind", ["fmri", "eeg"])
def test_codes_are_part_of_the_command_but_older_cohorts_need_no_overwrite(tmp_path, cli, kind):
    table = write(tmp_path / "people.csv", "participant_id,sex\na,2\n")
    out = tmp_path / "cohort"
    command = [kind, "prepare", tmp_path / "raw", "--participants", table, "--out", out]
    if kind == "fmri":
        write(tmp_path / "raw/a.npy", series(0))
    else:
        write(tmp_path / "raw/a.edf", edf_bytes())
        command += ["--crop", 0, 99, "--window", 6, "--no-asr"]

    def succeeds(*options):
        status, _, _ = cli(*command, *options)
        return status == 0

    def error_of(*options):
        status, _, error = cli(*command, *options)
        assert status == 1
        return error

    assert succeeds()
    manifest = json.loads((out / "neurotrait.json").read_text())
    del manifest["options"]["codes"]  # as an older version wrote it
    write(out / "neurotrait.json", json.dumps(manifest))
    assert succeeds()
    assert "codes was None" in error_of("--codes", "sex:2=F")
    assert succeeds("--codes", "sex:2=F", "--overwrite")
    assert neurotrait.Cohort.open(out).participants["sex"].tolist() == ["female"]
    assert "codes was" in error_of()


@pytest.mark.usefixtures("no_figures")
def test_abides_original_table_and_files(data, tmp_path):
    folder = data / "fmri/abide"
    cohort = fmri.prepare(
        folder / "original/rois_cc200",
        participants=folder / "original/Phenotypic_V1_0b_preprocessed1.csv",
        id_column="SUB_ID",
        codes=["SEX:1=male,2=female", "DX_GROUP:1=autism,2=control"],
        max_dead=1,
        out=tmp_path,
    )
    prepared = cohort.participants.set_index("FILE_ID")
    known = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0).loc[prepared.index]
    assert len(prepared) == 40
    assert prepared["SEX"].tolist() == known["sex"].map({"F": "female", "M": "male"}).tolist()
    assert prepared["DX_GROUP"].tolist() == known["diagnosis"].tolist()
    files = cohort.table("files")["file"].str.removesuffix("_rois_cc200.1D")
    assert files.tolist() == prepared.index.tolist()


def test_hostile_ids_and_cells_stay_text_and_inside_the_folder(tmp_path):
    ids = ["../../x", str(tmp_path / "y"), "=HYPERLINK(1)", "<img src=x>", "..\\z", "..%2F..%2Fx"]
    parcels = ["<script>a", "=cmd()", *"cdefghijkl"]
    scans = {id_: pd.DataFrame(series(seed), columns=parcels) for seed, id_ in enumerate(ids)}
    scans["../../x"]["<script>a"] = 0.0  # so that the report names this parcel
    table = people([*ids, "<img src=y>"])
    table["@note"] = "+SUM(A1)"
    out = tmp_path / "a/b/out"
    cohort = fmri.prepare(scans, participants=table, out=out, save_timeseries=True)

    assert all(file.is_relative_to(out) for file in files_under(tmp_path))
    assert len(files_under(out / "timeseries")) == len(ids)
    page = cohort.report.read_text("utf-8")
    assert "&lt;img src=y&gt;" in page
    assert "&lt;script&gt;a" in page
    for markup in ("<img src=x", "<img src=y", "<script>a"):
        assert markup not in page
    for file in out.rglob("*.tsv"):
        for cell in file.read_text("utf-8").replace("\n", "\t").split("\t"):
            assert not cell.startswith(("=", "+", "@")), file
    for read_back in (cohort.participants, read_participants(out / "participants.tsv")):
        assert sorted(read_back["participant_id"]) == sorted(ids)
        assert set(read_back["@note"]) == {"+SUM(A1)"}


# Recordings


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    ("unit", "n_channels"),
    [("uv", 1), ("UV", 1), ("µV", 1), ("microV", 1), ("", 19), ("counts", 19)],
)
def test_spellings_of_microvolts_and_a_shared_unit_change_nothing(tmp_path, unit, n_channels):
    usual = edf_bytes()
    respelt = usual.replace(b"uV".ljust(8), unit.encode("latin-1").ljust(8), n_channels)
    assert respelt != usual
    np.testing.assert_allclose(
        prepared_signal(tmp_path / "respelt", respelt),
        prepared_signal(tmp_path / "usual", usual),
        atol=1e-5,
    )


@pytest.mark.parametrize(("year", "date"), [("1899", "30.12.99"), ("2000", "01.01.00"), ("0", "?")])
def test_temples_dates_are_not_read_and_no_name_is_kept(tmp_path, year, date):
    patient = "MCH-0234567 F 02-MAY-1951 Haagse_Harry Age:53"
    recording = f"Startdate 30-DEC-{year} X Dr_Who X"
    header = f"{'0':8}{patient:80}{recording:80}{date:8}".encode()
    write(tmp_path / "raw/aaaaaalr_s001_t000.edf", header + edf_bytes()[len(header) :])
    # Shifted, a header has the name where a number belongs.
    shifted = b"Haagse_H" * 32
    write(tmp_path / "raw/aaaaaals_s001_t000.edf", shifted + edf_bytes()[len(shifted) :])

    cohort = eeg.prepare(tmp_path / "raw", out=tmp_path / "cohort", **SHORT)
    assert cohort.participants.to_numpy().tolist() == [["aaaaaalr", "female", 53]]
    assert "damaged" in cohort.excluded["reason"].item()
    stored = b"".join(file.read_bytes() for file in files_under(cohort.path))
    for personal in (b"Haag", b"MAY-1951", b"MCH-0234567", b"Dr_Who"):
        assert personal not in stored


def test_nmt_joins_by_record_name_not_by_row(tmp_path):
    for name in ("normal/train/0000001.edf", "abnormal/eval/0000002.edf"):
        write(tmp_path / name, "")
    rows = "0000002.edf,abnormal,70,male,eval\r\n0000001.edf,normal,9,female,train\r\n"
    write(tmp_path / "Labels.csv", "recordname,label,age,gender,loc\r\n" + rows)
    corpus = corpora.find_corpus(tmp_path, [], None, {})
    table, _ = corpora.describe(corpus, ["normal/train/0000001.edf"])
    assert table.to_numpy().tolist() == [["0000001", "normal", "9", "female", "train"]]
