"""Cohorts from files of parcel series or matrices, however they are written."""

import csv
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from preparing_helpers import connectomes_of, fisher_z, prepare, residuals

from neurotrait import InputError, fmri
from neurotrait.fmri.preparing import store
from neurotrait.fmri.reading import arrays, orientation
from neurotrait.simulation import signals


def simulated_series(n_people=4, n_volumes=60, n_parcels=24):
    rng = default_rng(0)
    return [signals.parcel_series(n_volumes, n_parcels, [], 0, rng) for _ in range(n_people)]


def write_and_prepare(folder, tables, write=np.save, suffix=".npy", **options):
    """Write each of `tables` as one person's file, and prepare them."""
    (folder / "raw").mkdir(exist_ok=True)
    ids = [f"sub-{number}" for number in range(len(tables))]
    for id_, table in zip(ids, tables, strict=True):
        write(folder / "raw" / f"{id_}{suffix}", table)
    return prepare(folder, ids, **options)


def assert_connectomes_come_from(cohort, people, atol=1e-6):
    expected = [fisher_z(series) for series in people]
    np.testing.assert_allclose(connectomes_of(cohort), expected, atol=atol)


def with_names(series):
    names = [f"{'LR'[parcel % 2]}_area_{parcel}" for parcel in range(series.shape[1])]
    return pd.DataFrame(series, columns=names)


def write_csv(path, table):
    table.to_csv(path, index=False, na_rep="n/a")


def write_as_afni(path, series):
    header = "\t".join(f"#{parcel + 1}" for parcel in range(series.shape[1]))
    np.savetxt(path, series, delimiter="\t", newline="\r\n", comments="", header=header)


def write_with_decimal_commas(path, series):
    with_names(series).to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")


def write_with_time_column(path, series):
    seconds = np.arange(len(series)) * 0.72
    with_names(series).set_axis(seconds).to_csv(path, index_label="seconds")


def write_as_r(path, series):
    table = with_names(series).rename(index=str)
    table.to_csv(path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def write_with_unsorted_labels(path, series):
    write_csv(path, pd.DataFrame(series, columns=np.roll(range(1001, 1025), 5)))


def write_with_id_and_time_columns(path, series):
    pd.concat({"a": with_names(series)}, names=["subject", "time"]).to_csv(path)


def write_with_title(path, series):
    table = with_names(series).to_csv(index=False)
    path.write_text(f"Parcel signals, 2024\n\n{table},,,\n")


WRITERS = {
    "spaces": (".txt", np.savetxt),
    "afni": (".1D", write_as_afni),
    "pandas": (".csv", lambda path, series: pd.DataFrame(series).to_csv(path)),
    "counted columns": (".csv", lambda path, series: write_csv(path, pd.DataFrame(series))),
    "names": (".tsv", lambda path, series: with_names(series).to_csv(path, sep="\t", index=False)),
    "names in rows": (".csv", lambda path, series: with_names(series).T.to_csv(path)),
    "decimal commas": (".CSV", write_with_decimal_commas),
    "time column": (".csv", write_with_time_column),
    "R": (".txt", write_as_r),
    "trailing separator": (".csv", partial(np.savetxt, delimiter=",", newline=",\n")),
    "labels in any order": (".csv", write_with_unsorted_labels),
    "id and time columns": (".csv", write_with_id_and_time_columns),
    "title": (".csv", write_with_title),
    "transposed": (".txt", lambda path, series: np.savetxt(path, series.T)),
}


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("style", WRITERS)
def test_time_series_in_any_spelling_give_plain_pearson(tmp_path, style):
    suffix, write = WRITERS[style]
    people = simulated_series()
    assert_connectomes_come_from(write_and_prepare(tmp_path, people, write, suffix), people)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("n_volumes", [30, 48, 90])
def test_equal_shapes_are_oriented_by_their_content(tmp_path, n_volumes, transposed):
    people = simulated_series(8, n_volumes, 48)
    tables = [series.T for series in people] if transposed else people
    assert_connectomes_come_from(write_and_prepare(tmp_path, tables), people)


def test_one_odd_file_does_not_turn_the_others(tmp_path):
    people = simulated_series(8, 30, 48)
    transposed, lacking_a_parcel = people[6].T, people[7][:, 1:]
    cohort = write_and_prepare(tmp_path, [*people[:6], transposed, lacking_a_parcel])
    assert_connectomes_come_from(cohort, people[:7])
    assert "30 by 47" in cohort.excluded["reason"].item()


def test_an_orientation_that_nothing_shows_is_asked_for(tmp_path):
    noise = default_rng(0).standard_normal((4, 40, 60))
    with pytest.raises(InputError, match="Give time_axis='rows'.*time_axis='columns'"):
        write_and_prepare(tmp_path, noise)
    cohort = write_and_prepare(tmp_path, noise, time_axis="columns", overwrite=False)
    assert cohort.summary["n_parcels"] == 40


def test_parcels_align_by_name(tmp_path):
    people = simulated_series(5)
    tables = [with_names(series) for series in people]
    tables[1] = tables[1].iloc[:, ::-1]
    tables[4] = tables[4].rename(columns={"L_area_0": "other"})
    cohort = write_and_prepare(tmp_path, tables, write_csv, ".csv")
    assert_connectomes_come_from(cohort, people[:4])
    assert "(other)" in cohort.excluded["reason"].item()


@pytest.mark.usefixtures("no_figures")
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
    people = simulated_series()
    matrices = [convert(np.corrcoef(series.T)) for series in people]
    cohort = write_and_prepare(tmp_path, matrices, values=values)
    assert_connectomes_come_from(cohort, people, atol=1e-5)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    "matrix_of",
    [lambda series: np.corrcoef(series.T) - np.eye(24), lambda series: np.cov(series.T)],
)
def test_matrices_that_are_not_plainly_r_or_z_need_values(tmp_path, matrix_of):
    with pytest.raises(InputError, match="values='r' or values='z'"):
        write_and_prepare(tmp_path, [matrix_of(series) for series in simulated_series()])


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("time_axis", [None, "rows"])
def test_values_is_refused_when_no_file_is_a_matrix(tmp_path, time_axis):
    seeds_by_targets = default_rng(0).normal(0, 0.2, (4, 40, 25))
    with pytest.raises(InputError, match="40 by 25.*time series, leave `values` out"):
        write_and_prepare(tmp_path, seeds_by_targets, values="z", time_axis=time_axis)


def test_connectomes_are_stored_alike_in_blocks_of_any_size(tmp_path, monkeypatch):
    people_in_a_block = 2
    monkeypatch.setattr(store, "_BLOCK_VALUES", people_in_a_block * 24**2)
    people = simulated_series(5)
    assert_connectomes_come_from(write_and_prepare(tmp_path, people), people)


def test_dead_parcels_are_marked_named_and_limited(tmp_path):
    people = simulated_series(6)
    for series in people:
        series[:, 20:] = 0  # outside everyone's field of view
    people[0][:, 3] = 7.0
    people[1][:, 5] = np.nan
    people[2][:, :4] = 0  # too many
    people[3][:, 1] = people[3][:, 0]
    cohort = write_and_prepare(
        tmp_path, [with_names(series) for series in people], write_csv, ".csv"
    )
    dead = cohort.table("dead_parcels").query("parcel <= 20")
    assert dead[["participant_id", "parcel"]].to_numpy().tolist() == [["sub-0", 4], ["sub-1", 6]]
    assert cohort.excluded["participant_id"].tolist() == ["sub-2"]
    assert np.isnan(connectomes_of(cohort)[0, 3]).all()
    assert np.isfinite(connectomes_of(cohort)[2, 0, 1])
    assert any("L_area_0 and R_area_1 in sub-3" in note for note in cohort.summary["notes"])


def test_copies_and_damaged_files_are_left_out(tmp_path):
    people = simulated_series(7)
    people[1] = np.round(people[0], 3)
    write_and_prepare(tmp_path, people, np.savetxt, ".txt")
    raw = tmp_path / "raw"
    (raw / "sub-2.txt").write_bytes((raw / "sub-2.txt").read_bytes()[:-200])
    (raw / "sub-3.txt").write_bytes(bytes(range(256)))
    (raw / "sub-4.txt").unlink()
    shutil.copy(raw / "sub-5.txt", raw / "sub-5_copy.txt")
    np.savetxt(raw / "sub-6_run-2.txt", people[4])
    np.savetxt(raw / "sub-9.txt", people[3])
    cohort = fmri.prepare(raw, participants=tmp_path / "people.tsv", out=tmp_path / "again")
    reasons = dict(cohort.excluded.to_numpy())
    expected_reasons = {
        "sub-0": "same data as sub-1",
        "sub-1": "same data as sub-0",
        "sub-2": "damaged",
        "sub-3": "damaged",
        "sub-4": "no file",
        "sub-5": "a duplicate",
        "sub-9": "no row",
    }
    for id_, words in expected_reasons.items():
        assert words in reasons[id_]
    averaged = (fisher_z(people[6]) + fisher_z(people[4])) / 2
    np.testing.assert_allclose(connectomes_of(cohort), [fisher_z(people[5]), averaged], atol=1e-6)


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
    np.testing.assert_allclose(connectomes_of(cohort), expected, atol=1.1e-3)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("site", ["NYU", "UCLA", "Yale", "Pitt"])
@pytest.mark.parametrize("count", [1, 4])
def test_real_series_show_which_way_time_runs(data, site, count):
    files = sorted((data / "fmri/abide/original/rois_cc200").glob(f"{site}*"))[:count]
    people = [np.loadtxt(file) for file in files]
    assert orientation.time_axis_by_values(people) == 0
    assert orientation.time_axis_by_values([series.T for series in people]) == 1


def test_a_corrected_cohort_is_another_input(tmp_path):
    squares = simulated_series(4, 24, 24)
    by_rows = write_and_prepare(tmp_path, squares, time_axis="rows").manifest["fingerprint"]
    by_columns = write_and_prepare(tmp_path, squares, time_axis="columns").manifest["fingerprint"]
    assert by_rows != by_columns


def test_each_run_gets_its_confounds(tmp_path):
    (tmp_path / "raw").mkdir()
    expected = []
    for name, series in zip(["sub-0_rest", "sub-0_rest_2"], simulated_series(2), strict=True):
        csf = series[::-1, 0]
        np.save(tmp_path / f"raw/{name}.npy", series + 5 * csf[:, np.newaxis])
        table = pd.DataFrame({"csf": csf, "other": 0}).to_csv(sep="\t", decimal=",", index=False)
        (tmp_path / f"raw/{name}_confounds.tsv").write_text(f"# a comment\n{table}")
        expected.append(fisher_z(residuals(series, csf)))
    cohort = prepare(tmp_path, ["sub-0"], confounds="csf")
    np.testing.assert_allclose(connectomes_of(cohort)[0], np.mean(expected, 0), atol=1e-5)


def test_one_id_in_two_group_folders_is_refused(tmp_path):
    people = simulated_series(1)
    for group in ("patients", "controls"):
        (tmp_path / "raw" / group).mkdir(parents=True)
        np.save(tmp_path / "raw" / group / "sub-0.npy", people[0])
    with pytest.raises(InputError, match="both have the id sub-0"):
        write_and_prepare(tmp_path, people)
