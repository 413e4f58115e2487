"""Faults that people meet in this job, where no test of a single module shows the right value."""

import json

import edfio
import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.eeg.networks import augmentation
from neurotrait.eeg.reading import corpora
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.fmri.preparing import confounds, signals
from neurotrait.fmri.reading import arrays
from neurotrait.fmri.reading.sources import Run
from neurotrait.simulation.signals import eeg_signals, parcel_series
from neurotrait.stats.permutations import permute_labels
from neurotrait.study.people.choosing import select_sample
from neurotrait.tables.measures import age_of
from neurotrait.tables.participants import join_tables, read_participants, read_rows

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True}
FIXED = {"C": 1, "gamma": "scale", "folds": 3}
rng_of = np.random.default_rng


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def people(ids, **columns):
    return pd.DataFrame({"participant_id": ids, **columns})


def series(seed):
    return parcel_series(60, 12, [], 0, rng_of(seed))


def edf(unit="uV"):
    rows = zip(SCALP, eeg_signals(12, 100, [], 0, rng_of(0)), strict=True)
    own = [edfio.EdfSignal(row, 100, label=name, physical_dimension="uV") for name, row in rows]
    return edfio.Edf(own).to_bytes().replace(b"uV      ", unit.encode("latin-1").ljust(8))


def prepare_edf(folder, content):
    write(folder / "raw/a.edf", content)
    return eeg.prepare(folder / "raw", participants=people(["a"]), out=folder / "out", **SHORT)


def signal_of(cohort):
    return cohort.array(f"parts/{cohort.table('recordings')['part'][0]}.signal")


def test_labels_move_between_people_who_have_two_runs():
    units = np.arange(40) // 2
    drawn = permute_labels(units < 10, units, np.zeros(40, int), 400, rng_of(0))[1:]
    assert (drawn[:, ::2] == drawn[:, 1::2]).all()
    assert (drawn.sum(1) == 20).all()
    assert np.abs(drawn.mean(0) - 0.5).max() < 0.1


def test_the_floor_of_p_is_stated_and_so_are_the_groups(fmri_cohort, tmp_path):
    homes = fmri_cohort.participants.rename(columns={"family": "household"})
    options = {"target": "group", "parcels": "2", "participants": homes, "groups": "household"}
    options |= FIXED
    study = fmri.study(fmri_cohort, out=tmp_path / "a", permutations=100, **options)
    assert study.parcels["p_fwe"].item() == pytest.approx(1 / 101)
    page = " ".join(study.report.read_text("utf-8").split())
    assert "100 permutations, the floor of p is" in page
    assert "household" in page
    few = fmri.study(fmri_cohort, out=tmp_path / "b", permutations=9, **options)
    assert "With 9 permutations no p-value can reach 0.05." in few.summary["notes"]


def test_one_strong_pair_among_noise_is_not_shrunk(tmp_path):
    values = rng_of(0).standard_normal((100, 50))
    values[:, :2] = np.linalg.qr(values[:, :2] - values[:, :2].mean(0))[0]
    values[:, 1] = 0.9 * values[:, 0] + np.sqrt(0.19) * values[:, 1]
    cohort = fmri.prepare({"a": values}, participants=people(["a"]), out=tmp_path)
    assert np.tanh(cohort.array("connectomes")[0, 0, 1]) == pytest.approx(0.9)


def test_mean_motion_skips_the_empty_first_row(tmp_path):
    path = write(tmp_path / "c.tsv", "framewise_displacement\nn/a\n0.1\n0.3\n")
    table = confounds.read_table(Run(path, confounds=path))
    assert confounds.motion(table, confounds.Denoising())[1] == pytest.approx(0.2)


@pytest.mark.parametrize("title", ["", "Confounds;;\n;;\n", "Motion;Motion;Tissue\n", "# a, b\n"])
def test_a_confounds_table_may_have_a_title(tmp_path, title):
    path = write(tmp_path / "c.csv", title + "X;Y;White Matter\n0,5;1;2\n1,5;3;4\n")
    assert confounds.read_table(Run(path, confounds=path)).to_dict("list") == {
        "trans_x": [0.5, 1.5],
        "trans_y": [1, 3],
        "white_matter": [2, 4],
    }


@pytest.mark.parametrize("content", ["csf white_matter\n1 5.5 6.5\n2 7.5 8.5\n", "csf\n1,5\n2,5\n"])
def test_confounds_never_slip_under_another_name(tmp_path, content):
    path = write(tmp_path / "c.tsv", content)
    with pytest.raises(InputError, match="more cells than its header"):
        confounds.read_table(Run(path, confounds=path))


def test_regression_adds_no_confound_to_a_signal_with_a_large_mean():
    values, confound = 1000 + rng_of(0).normal(size=(200, 3)), 500 + rng_of(1).normal(size=(200, 1))
    left = signals.Denoiser(confound).residuals(values)
    np.testing.assert_allclose(np.corrcoef(left.T, confound.T)[3, :3], 0, atol=1e-6)
    np.testing.assert_allclose(left, values - values.mean(0), atol=0.5)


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
    np.save(tmp_path / "a.npy", spoil(np.corrcoef(series(0).T)))
    with pytest.raises(InputError, match="not symmetric"):
        arrays.read_array(tmp_path / "a.npy")


def test_dead_first_parcels_do_not_look_like_a_diagonal(tmp_path):
    np.save(tmp_path / "a.npy", rng_of(0).normal(size=(30, 400)) * (np.arange(400) >= 32))
    assert not arrays.read_array(tmp_path / "a.npy").record["matrix"]


def test_padding_and_a_byte_order_mark_lose_nobody_and_the_unmatched_are_named(tmp_path):
    for seed, id_ in enumerate(["0050772", "0050773", "0050774"]):
        np.save(write(tmp_path / f"raw/sub-{id_}/rest.npy", ""), series(seed))
    table = write(tmp_path / "p.tsv", "\ufeffparticipant_id\tage\n50773\t31\n50772\t20\n50775\t9\n")
    cohort = fmri.prepare(tmp_path / "raw", participants=table, out=tmp_path / "c")
    assert cohort.participants.to_numpy().tolist() == [["50772", 20], ["50773", 31]]
    expected = np.arctanh(np.corrcoef(series(0).T)[0, 1])
    assert cohort.array("connectomes")[0, 0, 1] == pytest.approx(expected, abs=1e-6)
    assert "50772 = 0050772" in cohort.summary["notes"][0]
    assert cohort.excluded["participant_id"].tolist() == ["sub-0050774", "50775"]
    assert cohort.summary["n_excluded"] == 2


def test_spellings_of_sex_are_joined_and_others_are_counted():
    table = read_participants(people(list("abcdef"), Sex=["F", "female", "Male", "O", "n/a", "w"]))
    sample = select_sample(table, target="sex")
    assert sample.describe()["classes"] == {"female": 3, "male": 1}
    assert dict(sample.excluded) == {
        "d": "Sex is 'O', neither female nor male",
        "e": "Sex is missing",
    }


def test_bare_codes_are_never_taken_for_a_sex(tmp_path):
    path = write(tmp_path / "p.tsv", "participant_id\tSEX\na\t1\nb\t2.0\nc\t2\n")
    sample = select_sample(read_participants(path), target="sex")
    assert sample.describe()["classes"] == {"1": 1, "2": 2}
    assert "--codes" in next(iter(sample.notes))
    write(tmp_path / "p.json", json.dumps({"Sex": {"Levels": {"1": "Female", "2": "Male"}}}))
    assert read_participants(path)["SEX"].tolist() == ["female", "male", "male"]
    given = join_tables([path], None, [], ["sex:1=M, 2=F"])
    assert given["SEX"].tolist() == ["male", "female", "female"]


def test_codes_reach_any_column_of_any_table_and_leave_other_values():
    tables = [people(list("abc"), sex=[1, 2, 3]), people(list("cba"), dx=[1, 2, -1])]
    for codes in (
        ["gender:1=male,2=female", "DX:1=2,2=1", "dx:-1=n/a"],
        {"sex": {1: "male", 2: "female"}, "dx": {1: 2, 2: 1, -1: None}},
    ):
        assert join_tables(tables, None, [], codes).fillna("?").to_numpy().tolist() == [
            ["a", "male", "?"],
            ["b", "female", "1"],
            ["c", "3", "2"],
        ]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ("1=male", "as in SEX:1=male"),
        ("sex:1=male;2=female", "as in SEX:1=male"),
        ("sex:1=,2=female", "as in SEX:1=male"),
        ("sex:1=male,1.0=female", "two meanings"),
        ("sx:1=male", "Did you mean sex"),
        ("sex:3=male,4=female", "no value 3, 4. Its values are 1, 2"),
        ("participant_id:a=b", "ids are not codes"),
    ],
)
def test_mistaken_codes(codes, message):
    with pytest.raises(InputError, match=message):
        join_tables([people(["a", "b"], sex=[1, 2])], None, [], codes)


def test_codes_are_part_of_the_command_but_older_cohorts_need_no_overwrite(tmp_path, cli):
    np.save(write(tmp_path / "fmri/a.npy", ""), series(0))
    write(tmp_path / "eeg/a.edf", edf())
    table = write(tmp_path / "p.csv", "participant_id,sex\na,2\n")
    for kind, more in (("fmri", []), ("eeg", ["--crop", 0, 99, "--window", 6, "--no-asr"])):
        out = tmp_path / f"{kind}-out"
        command = [kind, "prepare", tmp_path / kind, "--participants", table, "--out", out, *more]
        assert cli(*command)[0] == 0
        manifest = json.loads((out / "neurotrait.json").read_text())
        del manifest["options"]["codes"]
        write(out / "neurotrait.json", json.dumps(manifest))
        assert cli(*command)[0] == 0
        assert "codes was None" in cli(*command, "--codes", "sex:2=F")[2]
        assert cli(*command, "--codes", "sex:2=F", "--overwrite")[0] == 0
        assert neurotrait.Cohort.open(out).participants["sex"].tolist() == ["female"]
        assert "codes was" in cli(*command)[2]


@pytest.mark.parametrize("bound", ["89+", ">89", ">=89"])
def test_a_capped_age_matters_only_when_age_is_used(bound):
    source = people(list("abcd"), y=list("xyxy"), age=["20", "30,5", bound, "40"])
    sample = select_sample(read_participants(source), target="y")
    assert len(sample.table) == 4
    assert f"mean age leaves them out. This concerns {bound}" in next(iter(sample.notes))
    with pytest.raises(InputError, match="of c is not a plain number") as caught:
        select_sample(read_participants(source), target="y", adjust=["age"])
    codes, where = str(caught.value).split("'")[3::2]
    decoded = select_sample(join_tables([source], None, [], codes), target="y", adjust=["age"])
    assert decoded.covariates().ravel().tolist() == [20, 30.5, 89, 40]
    without = select_sample(read_participants(source), target="y", adjust=["age"], where=[where])
    assert without.covariates().ravel().tolist() == [20, 30.5, 40]


def test_a_point_beside_decimal_commas_is_not_guessed():
    table = read_participants(people(list("abcd"), y=list("xyxy"), v=["987,5", "1.234", "9", "8"]))
    with pytest.raises(InputError, match="'1.234' of b.*thousands"):
        select_sample(table, target="y", adjust=["v"])


def test_real_tables_with_odd_ages_and_swapped_headers(data):
    def table(name):
        return read_participants(data / "imaging/participants" / name / "participants.tsv")

    assert age_of(table("ds000244"))[:2].tolist() == [39.5, 32.8]
    assert np.isnan(age_of(table("ds002345"))[0])  # `22,23` is an age for each scan
    with pytest.raises(InputError, match="gender has .* classes"):
        select_sample(table("ds003357"), target="sex")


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
    ours = cohort.participants.set_index("FILE_ID")
    known = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0).loc[ours.index]
    assert len(ours) == 40
    assert ours["SEX"].tolist() == known["sex"].map({"F": "female", "M": "male"}).tolist()
    assert ours["DX_GROUP"].tolist() == known["diagnosis"].tolist()
    files = cohort.table("files")["file"].str.removesuffix("_rois_cc200.1D")
    assert files.tolist() == ours.index.tolist()


def test_a_workbook_with_notes_a_title_and_empty_rows(tmp_path):
    rows = [
        ["Study 1"],
        [],
        [" Participant ID", "SEX ", "Age"],
        [7, " w", "39,5"],
        [],
        [8, "M", 40],
    ]
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("people")
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "P.xlsx")
    table = read_participants(tmp_path / "P.xlsx")
    assert table["participant_id"].tolist() == ["7", "8"]
    assert (table["SEX"].tolist(), age_of(table).tolist()) == (["female", "male"], [39.5, 40])


def test_a_table_of_predictions_keeps_every_row(tmp_path):
    path = write(tmp_path / "p.csv", "Scores\nsex;Subject;score\nF;07;0,5\nF;07;0,5\n\nM;08;n/a\n")
    assert read_rows(str(path)).fillna("?").to_dict("split") == {
        "index": [0, 1, 2],
        "columns": ["participant_id", "sex", "score"],
        "data": [["07", "female", "0,5"], ["07", "female", "0,5"], ["08", "male", "?"]],
    }


def test_accents_stored_apart_make_no_other_person_or_site(tmp_path):
    np.save(write(tmp_path / "raw/Zoe\u0308.npy", ""), series(0))
    cohort = fmri.prepare(tmp_path / "raw", participants=people(["Zoë"]), out=tmp_path / "c")
    assert cohort.participants["participant_id"].tolist() == ["Zoë"]
    table = read_participants(people(list("abc"), site=["Zürich", "Zu\u0308rich", "Oslo"]))
    assert sorted(select_sample(table, target="site").describe()["classes"].values()) == [1, 2]


@pytest.mark.parametrize(
    ("unit", "count"), [("uv", 1), ("UV", 1), ("µV", 1), ("microV", 1), ("", 19), ("counts", 19)]
)
def test_spellings_of_microvolts_and_a_shared_unit_change_nothing(tmp_path, unit, count):
    odd = edf().replace(b"uV      ", unit.encode("latin-1").ljust(8), count)
    assert odd != edf()
    expected = signal_of(prepare_edf(tmp_path / "a", edf()))
    np.testing.assert_allclose(signal_of(prepare_edf(tmp_path / "b", odd)), expected, atol=1e-5)


@pytest.mark.parametrize(("year", "date"), [("1899", "30.12.99"), ("2000", "01.01.00"), ("0", "?")])
def test_temples_dates_are_not_read_and_no_name_is_kept(tmp_path, year, date):
    patient = "MCH-0234567 F 02-MAY-1951 Haagse_Harry Age:53"
    header = f"{'0':8}{patient:80}{f'Startdate 30-DEC-{year} X Dr_Who X':80}{date:8}".encode()
    write(tmp_path / "raw/aaaaaalr_s001_t000.edf", header + edf()[176:])
    # Shifted, a header has the name where a number belongs.
    write(tmp_path / "raw/aaaaaals_s001_t000.edf", b"Haagse_H" * 32 + edf()[256:])
    cohort = eeg.prepare(tmp_path / "raw", out=tmp_path / "c", **SHORT)
    assert cohort.participants.to_numpy().tolist() == [["aaaaaalr", "female", 53]]
    assert "damaged" in cohort.excluded["reason"].item()
    stored = b"".join(file.read_bytes() for file in cohort.path.rglob("*") if file.is_file())
    assert not [
        word for word in (b"Haag", b"MAY-1951", b"MCH-0234567", b"Dr_Who") if word in stored
    ]


def test_nmt_joins_by_record_name_not_by_row(tmp_path):
    for name in ("normal/train/0000001.edf", "abnormal/eval/0000002.edf"):
        write(tmp_path / name, "")
    rows = "0000002.edf,abnormal,70,male,eval\r\n0000001.edf,normal,9,female,train\r\n"
    write(tmp_path / "Labels.csv", "recordname,label,age,gender,loc\r\n" + rows)
    corpus = corpora.find_corpus(tmp_path, [], None, {})
    table, _ = corpora.describe(corpus, ["normal/train/0000001.edf"])
    assert table.to_numpy().tolist() == [["0000001", "normal", "9", "female", "train"]]


def test_the_band_stop_stays_between_0_and_50_hz():
    rng, notches = rng_of(0), []
    while not notches:
        notches = [t for t in augmentation.draw_transforms(600, rng) if hasattr(t, "bandwidth")]
    drawn = notches[0].get_augmentation_params(torch.zeros(5000, 1, 1), None)["freqs_to_notch"]
    # Half the notch, and then its transition band of 1 Hz.
    assert 0 < min(drawn) - 1.5 < 2
    assert 48 < max(drawn) + 1.5 < 50


def test_hostile_ids_and_cells_stay_text_and_inside_the_folder(tmp_path):
    ids = ["../../x", str(tmp_path / "y"), "=HYPERLINK(1)", "<img src=x>", "..\\z", "..%2F..%2Fx"]
    names = ["<script>a", "=cmd()", *"cdefghijkl"]
    runs = {id_: pd.DataFrame(series(seed), columns=names) for seed, id_ in enumerate(ids)}
    runs[ids[0]].iloc[:, 0] = 0  # so that the report names this parcel
    table = people([*ids, "<img src=y>"], **{"@note": "+SUM(A1)"})
    out = tmp_path / "a/b/out"
    cohort = fmri.prepare(runs, participants=table, out=out, save_timeseries=True)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert all(file.is_relative_to(out) for file in files)
    assert len(list((out / "timeseries").iterdir())) == len(ids)
    page = cohort.report.read_text("utf-8")
    assert "&lt;img src=y&gt;" in page
    assert "&lt;script&gt;a" in page
    assert "<img src=x" not in page and "<img src=y" not in page and "<script>a" not in page
    text = "\t".join(file.read_text("utf-8") for file in out.rglob("*.tsv")).replace("\n", "\t")
    assert not [cell for cell in text.split("\t") if cell.startswith(("=", "+", "@"))]
    for again in (cohort.participants, read_participants(out / "participants.tsv")):
        assert sorted(again["participant_id"]) == sorted(ids)
        assert set(again["@note"]) == {"+SUM(A1)"}
