import shutil

import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError, fmri
from neurotrait.fmri.preparing import connectome
from neurotrait.fmri.reading import arrays
from neurotrait.simulation import signals


def fisher(series):
    r = np.corrcoef(series.T)
    np.fill_diagonal(r, np.nan)
    return np.arctanh(r)


def people(count=4, volumes=60, parcels=24):
    rng = np.random.default_rng(0)
    return [signals.parcel_series(volumes, parcels, [], 0, rng) for _ in range(count)]


def prepare(folder, values_of_people, write=np.save, suffix=".npy", **options):
    (folder / "raw").mkdir(exist_ok=True)
    for row, values in enumerate(values_of_people):
        write(folder / "raw" / f"sub-{row}{suffix}", values)
    ids = "\n".join(f"sub-{row}" for row in range(len(values_of_people)))
    (folder / "people.tsv").write_text(f"participant_id\n{ids}\n")
    return fmri.prepare(
        folder / "raw", participants=folder / "people.tsv", out=folder / "out", **options
    )


def stored(cohort):
    return cohort.array("connectomes").swapaxes(0, 1)


def named(values):
    return pd.DataFrame(values).rename(columns=lambda i: f"{'LR'[i % 2]}_area_{i}")


def with_title(path, values):
    path.write_text("Parcel signals, 2024\n\n" + named(values).to_csv(index=False) + ",,,\n")


WRITERS = {
    "spaces": (".txt", np.savetxt),
    "afni": (
        ".1D",
        lambda p, v: np.savetxt(
            p,
            v,
            delimiter="\t",
            newline="\r\n",
            comments="",
            header="\t".join(f"#{i + 1}" for i in range(v.shape[1])),
        ),
    ),
    "pandas": (".csv", lambda p, v: pd.DataFrame(v).to_csv(p)),
    "counted columns": (".csv", lambda p, v: pd.DataFrame(v).to_csv(p, index=False)),
    "names": (".tsv", lambda p, v: named(v).to_csv(p, sep="\t", index=False)),
    "names in rows": (".csv", lambda p, v: named(v).T.to_csv(p)),
    "decimal commas": (
        ".CSV",
        lambda p, v: named(v).to_csv(p, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
    ),
    "time column": (
        ".csv",
        lambda p, v: named(v).set_axis(np.arange(len(v)) * 0.72).to_csv(p, index_label="seconds"),
    ),
    "R": (
        ".txt",
        lambda p, v: named(v).rename(index=str).to_csv(p, sep=" ", index_label=False, quoting=2),
    ),
    "trailing separator": (".csv", lambda p, v: np.savetxt(p, v, delimiter=",", newline=",\n")),
    "labels in any order": (
        ".csv",
        lambda p, v: pd.DataFrame(v, columns=np.roll(range(1001, 1025), 5)).to_csv(p, index=False),
    ),
    "id and time columns": (
        ".csv",
        lambda p, v: pd.concat({"a": named(v)}, names=["subject", "time"]).to_csv(p),
    ),
    "title": (".csv", with_title),
    "transposed": (".txt", lambda p, v: np.savetxt(p, v.T)),
}


@pytest.mark.parametrize("style", WRITERS)
def test_time_series_in_any_spelling_give_plain_pearson(tmp_path, style):
    suffix, write = WRITERS[style]
    cohort = prepare(tmp_path, people(), write, suffix)
    np.testing.assert_allclose(stored(cohort), [fisher(s) for s in people()], atol=1e-6)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("volumes", [30, 48, 90])
def test_equal_shapes_are_oriented_by_their_content(tmp_path, volumes, transposed):
    series = people(8, volumes, 48)
    cohort = prepare(tmp_path, [s.T if transposed else s for s in series])
    np.testing.assert_allclose(stored(cohort), [fisher(s) for s in series], atol=1e-6)


def test_one_odd_file_does_not_turn_the_others(tmp_path):
    series = people(8, 30, 48)
    cohort = prepare(tmp_path, [*series[:6], series[6].T, series[7][:, 1:]])
    np.testing.assert_allclose(stored(cohort), [fisher(s) for s in series[:7]], atol=1e-6)
    assert "30 by 47" in cohort.excluded["reason"].item()


def test_an_orientation_that_nothing_shows_is_asked_for(tmp_path):
    noise = list(np.random.default_rng(0).standard_normal((4, 40, 60)))
    with pytest.raises(InputError, match="--time-axis"):
        prepare(tmp_path, noise)
    assert prepare(tmp_path, noise, time_axis="columns").summary["n_parcels"] == 40


def test_parcels_align_by_name(tmp_path):
    tables = [named(s) for s in people(5)]
    tables[1] = tables[1].iloc[:, ::-1]
    tables[4] = tables[4].rename(columns={"L_area_0": "other"})
    cohort = prepare(tmp_path, tables, lambda p, t: t.to_csv(p, index=False), ".csv")
    np.testing.assert_allclose(stored(cohort), [fisher(s) for s in people()], atol=1e-6)
    assert "other" in cohort.excluded["reason"].item()


@pytest.mark.parametrize(
    ("convert", "values"),
    [
        (lambda r: r, None),
        (np.triu, None),
        (lambda r: r - np.eye(24), "r"),
        (lambda r: np.arctanh(r - np.eye(24)), "z"),
        (lambda r: np.arctanh(r - np.eye(24)) + np.diag([np.inf] * 24), None),
    ],
)
def test_matrices(tmp_path, convert, values):
    cohort = prepare(tmp_path, [convert(np.corrcoef(s.T)) for s in people()], values=values)
    np.testing.assert_allclose(stored(cohort), [fisher(s) for s in people()], atol=1e-5)


@pytest.mark.parametrize(
    "convert", [lambda s: np.corrcoef(s.T) - np.eye(24), lambda s: np.cov(s.T)]
)
def test_matrices_that_are_not_plainly_r_or_z_need_values(tmp_path, convert):
    with pytest.raises(InputError, match="--values r or --values z"):
        prepare(tmp_path, [convert(s) for s in people()])


@pytest.mark.parametrize("time_axis", [None, "rows"])
def test_values_is_refused_when_no_file_is_a_matrix(tmp_path, time_axis):
    seeds_by_targets = np.random.default_rng(0).normal(0, 0.2, (4, 40, 25))
    with pytest.raises(InputError, match="40 by 25.*time series, leave --values out"):
        prepare(tmp_path, seeds_by_targets, values="z", time_axis=time_axis)


def test_dead_parcels_are_marked_named_and_limited(tmp_path):
    series = people(6)
    for own in series:
        own[:, 20:] = 0  # outside everyone's field of view
    series[0][:, 3], series[1][:, 5], series[2][:, :4] = 7.0, np.nan, 0
    series[3][:, 1] = series[3][:, 0]
    cohort = prepare(
        tmp_path, series, lambda p, v: named(v).to_csv(p, index=False, na_rep="n/a"), ".csv"
    )
    dead = cohort.table("dead_parcels").query("parcel <= 20")
    assert dead[["participant_id", "parcel"]].to_numpy().tolist() == [["sub-0", 4], ["sub-1", 6]]
    assert cohort.excluded["participant_id"].tolist() == ["sub-2"]
    assert np.isnan(stored(cohort)[0, 3]).all()
    assert np.isfinite(stored(cohort)[2, 0, 1])
    assert any("L_area_0 and R_area_1 in sub-3" in note for note in cohort.summary["notes"])


def test_copies_and_damaged_files_are_left_out(tmp_path):
    series = people(7)
    series[1] = np.round(series[0], 3)
    prepare(tmp_path, series, np.savetxt, ".txt")
    raw = tmp_path / "raw"
    (raw / "sub-2.txt").write_bytes((raw / "sub-2.txt").read_bytes()[:-200])
    (raw / "sub-3.txt").write_bytes(bytes(range(256)))
    (raw / "sub-4.txt").unlink()
    shutil.copy(raw / "sub-5.txt", raw / "sub-5_copy.txt")
    np.savetxt(raw / "sub-6_run-2.txt", series[4])
    np.savetxt(raw / "sub-9.txt", series[3])
    cohort = fmri.prepare(raw, participants=tmp_path / "people.tsv", out=tmp_path / "again")
    reasons = dict(cohort.excluded.to_numpy())
    expected = [
        "same data as sub-1",
        "same data as sub-0",
        "damaged",
        "damaged",
        "no file",
        "a duplicate",
    ]
    assert all(text in reasons[f"sub-{row}"] for row, text in enumerate(expected))
    assert "no row" in reasons["sub-9"]
    averaged = (fisher(series[6]) + fisher(series[4])) / 2
    np.testing.assert_allclose(stored(cohort), [fisher(series[5]), averaged], atol=1e-6)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="not an array of numbers"):
        arrays.read_array(tmp_path / "a.npy")


def test_original_abide_series_give_their_connectomes(tmp_path, data, real_connectomes):
    ids, z = real_connectomes("abide")
    raw = data / "fmri/abide/original/rois_cc200"
    cohort = fmri.prepare(
        raw, participants=data / "fmri/abide/participants.tsv", out=tmp_path, max_dead=1
    )
    expected = z[ids.get_indexer(cohort.participants["participant_id"])]
    expected[:, np.arange(200), np.arange(200)] = np.nan
    assert len(expected) == 40
    np.testing.assert_allclose(stored(cohort), expected, atol=1.1e-3)


@pytest.mark.parametrize("site", ["NYU", "UCLA", "Yale", "Pitt"])
@pytest.mark.parametrize("count", [1, 4])
def test_real_series_show_which_way_time_runs(data, site, count):
    files = sorted((data / "fmri/abide/original/rois_cc200").glob(f"{site}*"))[:count]
    series = [np.loadtxt(file) for file in files]
    assert connectome.time_axis(series) == 0
    assert connectome.time_axis([s.T for s in series]) == 1


def test_a_corrected_cohort_is_another_input(tmp_path):
    square = people(4, 24, 24)
    prints = {
        prepare(tmp_path, square, time_axis=axis, overwrite=True).manifest["fingerprint"]
        for axis in ("rows", "columns")
    }
    assert len(prints) == 2


def test_each_run_gets_its_own_confounds(tmp_path):
    (tmp_path / "raw").mkdir()
    expected = []
    for name, series in zip(["sub-0_rest", "sub-0_rest_2"], people(2), strict=True):
        design = np.column_stack([np.ones(60), series[::-1, 0]])
        np.save(tmp_path / f"raw/{name}.npy", series + 5 * design[:, 1:])
        table = pd.DataFrame({"csf": design[:, 1], "other": 0}).to_csv(
            sep="\t", decimal=",", index=False
        )
        (tmp_path / f"raw/{name}_confounds.tsv").write_text(f"# a comment\n{table}")
        expected.append(fisher(series - design @ np.linalg.lstsq(design, series)[0]))
    (tmp_path / "p.csv").write_text("participant_id\nsub-0\n")
    cohort = fmri.prepare(
        tmp_path / "raw", participants=tmp_path / "p.csv", out=tmp_path / "c", confounds="csf"
    )
    np.testing.assert_allclose(stored(cohort)[0], np.mean(expected, 0), atol=1e-5)


def test_one_id_in_two_group_folders_is_refused(tmp_path):
    for group in ("patients", "controls"):
        (tmp_path / "raw" / group).mkdir(parents=True)
        np.save(tmp_path / "raw" / group / "sub-0.npy", people()[0])
    with pytest.raises(InputError, match="both have the id sub-0"):
        prepare(tmp_path, people(1))
