"""What the upgrade makes of formats 1 and 2, and what becomes of a damaged file.

The archives hold only plain studies. So some tests add what a release wrote for other options.
"""

import json

import pandas as pd
import pytest

import neurotrait
from neurotrait import Cohort, InputError, Study, fmri
from neurotrait.cohorts.origins import codings_of, sources_of
from neurotrait.eeg.summary import EegSummary
from neurotrait.fmri.summary import FmriSummary
from neurotrait.reporting import answer, write_report
from neurotrait.storage.upgrade import FORMAT_VERSION
from neurotrait.study.summary import read_summary

pytestmark = pytest.mark.usefixtures("no_figures", "no_brain")
old_formats = pytest.mark.parametrize("version", [1, 2], ids="v{}".format)
format_1 = pytest.mark.parametrize("version", [1], ids=["v1"])
format_2 = pytest.mark.parametrize("version", [2], ids=["v2"])
all_formats = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1), ids="v{}".format)


def read_json(path):
    return json.loads(path.read_bytes())


def edit_summary(folder, **fields):
    path = folder / "summary.json"
    path.write_text(json.dumps(read_json(path) | fields))


def add_table(folder, name, **columns):
    pd.DataFrame(columns).to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    manifest = read_json(folder / "neurotrait.json")
    manifest["files"].append(f"{name}.tsv")
    (folder / "neurotrait.json").write_text(json.dumps(manifest))


def page_of(study):
    return neurotrait.report(study).read_text("utf-8")


@old_formats
@pytest.mark.parametrize("name", ["fmri-cohort", "fmri-study", "eeg-cohort", "eeg-study"])
def test_an_old_folder_has_all_of_todays_options_and_columns(stored, originals, name):
    folder_type = Cohort if name.endswith("cohort") else Study
    old = folder_type.open(stored / name)
    today = folder_type.open(originals / f"v{FORMAT_VERSION}" / name)
    assert old.manifest["options"].keys() == today.manifest["options"].keys()
    for table in ("excluded", "samples", "parcels", "recordings"):
        if today.has(f"{table}.tsv"):
            assert set(old.table(table)) == set(today.table(table)), table


@old_formats
@pytest.mark.parametrize(
    ("name", "recorded", "verdict", "obstacle"),
    [
        ("fmri-study", {"n_significant": 2}, "inconclusive", "not_checked"),
        ("fmri-study", {"n_significant": 0}, "not_detected", None),
        ("fmri-study", {"n_significant": None}, "inconclusive", "too_few_permutations"),
        ("eeg-study", {"ci_low": 0.6, "p": 0.01}, "inconclusive", "not_checked"),
        ("eeg-study", {"ci_low": 0.6, "p": None}, "inconclusive", "not_checked"),
        ("eeg-study", {"ci_low": 0.6, "p": 0.2}, "not_detected", None),
        ("eeg-study", {"ci_low": 0.4, "p": 0.01}, "not_detected", None),
        ("eeg-study", {"sensitivity": 0.0, "specificity": 1.0}, "inconclusive", "one_class"),
    ],
)
def test_an_old_study_is_never_called_detected(stored, name, recorded, verdict, obstacle):
    edit_summary(stored / name, **({"sensitivity": 0.6, "specificity": 0.6} | recorded))
    summary = Study.open(stored / name).summary
    assert (summary["verdict"], summary["inconclusive_because"]) == (verdict, obstacle)
    assert summary["confounded_by"] == summary["to_review"] == []


@old_formats
def test_an_old_eeg_cohort_had_no_band_and_no_interpolation(stored):
    cohort = Cohort.open(stored / "eeg-cohort")
    copy_in_study = Study.open(stored / "eeg-study").summary["cohort_summary"]
    for recipe in (cohort.summary, cohort.manifest["options"], copy_in_study):
        assert (recipe["band"], recipe["interpolate"]) == (None, False)
    assert cohort.table("recordings")["noisy_channels"].isna().all()
    page = write_report(cohort).read_text("utf-8")
    assert "Bad channels were not interpolated" in page
    assert "Mains hum at 50 Hz was not removed" in page


@old_formats
def test_only_a_study_of_format_1_is_said_to_lack_checks(stored, version):
    adjusted = Study.open(stored / "fmri-study")
    unadjusted = Study.open(stored / "eeg-study")
    warning = "Version 0.1 wrote this study: it has no checks of confounds"
    for study, ending in ((adjusted, " and its p-values may be too small."), (unadjusted, ".")):
        assert (warning + ending in page_of(study)) == (version == 1)
        assert (warning + ending in " ".join(answer(study))) == (version == 1)


@format_1
def test_what_format_1_never_held_is_left_off_the_page(stored):
    eeg_study = Study.open(stored / "eeg-study")
    summary = read_summary(eeg_study, EegSummary)
    assert (summary.checks, summary.p, summary.permuted_mean) == (None, None, None)
    assert (summary.within, summary.n_folds) == ({}, 2)
    assert "p =" not in answer(eeg_study)[1]

    fmri_study = Study.open(stored / "fmri-study")
    assert fmri_study.manifest["options"]["models"] == ["whole_brain"]
    assert fmri_study.parcels[["ci_low", "ci_high"]].isna().all(axis=None)
    page = page_of(fmri_study)
    assert "Balanced accuracy (95% interval)" not in page
    assert "<h2>Confounds</h2>" not in page


@format_1
def test_subgroups_of_format_1_have_one_measure_and_no_verdict(stored):
    study = stored / "eeg-study"
    interval = {"ci_low": -0.25, "ci_high": 0.75}
    levels = ["left", "right"]
    add_table(study, "subgroups", by="hand", level=levels, n=6, balanced_accuracy=0.5, **interval)
    add_table(study, "subgroup_gaps", by="hand", level=["left"], minus="right", gap=0, **interval)
    page = page_of(study)
    assert page.count("hand: left minus right") == 1
    assert 'left minus right</td><td class="text"></td>' in page  # no verdict
    assert "<td>+0.0 (-25.0 to +75.0)</td>" in page
    assert "<th>AUC</th>" not in page


@format_1
def test_volume_tests_of_format_1_are_said_to_assume_independent_parcels(stored):
    study = stored / "fmri-study"
    volumes = {"n_tested": 8, "n_uncorrected": 1, "n_fdr": 0}
    edit_summary(study, interpretation={"volumes": volumes, "notes": []})
    add_table(study, "volume_parcels", parcel=[1], balanced_accuracy=0.6, difference=0.1)
    add_table(study, "volume_correlations", parcels=["all"], difference="signed", n=8, r=0, p=1)
    assert "p if parcels were independent" in page_of(study)


@format_2
def test_old_models_have_their_titles(stored):
    study = Study.open(stored / "fmri-study")
    titles = read_summary(study, FmriSummary).model_titles
    assert set(study.table("models")["model"]) <= titles.keys()
    assert '<td class="text name">Whole brain, matrix logarithm</td>' in page_of(study)


@old_formats
def test_old_notes_and_reasons_put_no_id_on_a_page(stored):
    study = stored / "fmri-study"
    cohort_summary = read_json(study / "summary.json")["cohort_summary"]
    edit_summary(
        study,
        notes=["Imputed for 1 person: QQ1."],
        cohort_summary=cohort_summary | {"notes": ["Several files were found (such as QQ1.npy)."]},
        interpretation={"notes": ["No volumes for QQ1."]},
    )
    reasons = [
        "QQ.npy: is 3 by 4",
        "does not meet name!=QQ",
        "not in QQ.tsv",
        "sex is 'QQ', neither female nor male",
    ]
    stages = ["prepare", "study", "study", "study"]
    ids = ["QQ1", "QQ2", "QQ3", "QQ4"]
    add_table(study, "excluded", participant_id=ids, reason=reasons, stage=stages, cohort="c")

    page = page_of(study)
    assert "QQ" not in page
    assert page.count("An earlier version wrote notes that may name people") == 3
    assert "does not meet a condition on name" in page

    # Interpreting saves the upgraded summary, which must not be upgraded a second time.
    notes = Study.open(study).summary["notes"]
    assert "Imputed for 1 person: QQ1." in notes[0]
    for _ in range(2):
        interpreted = fmri.interpret(study, decode="none", jobs=1)
        assert "QQ" not in interpreted.report.read_text("utf-8")
        assert interpreted.summary["notes"] == notes


@old_formats
def test_a_new_study_takes_no_id_from_an_old_cohorts_notes(stored):
    edit_summary(stored / "fmri-cohort", notes=["Several files were found (such as QQ1.npy)."])
    options = {"C": 1, "gamma": "scale", "folds": 2, "permutations": 0, "models": "none", "jobs": 1}
    study = fmri.study(stored / "fmri-cohort", target="group", out=stored / "new", **options)
    assert "QQ" not in study.file("summary.json").read_text("utf-8")
    assert "They are in summary.json of the fMRI cohort" in study.report.read_text("utf-8")


@old_formats
def test_an_old_study_still_knows_its_cohorts_ids_without_their_path(stored):
    study = Study.open(stored / "fmri-study")
    cohort = Cohort.open(stored / "fmri-cohort")
    assert sources_of(study) == sources_of(cohort)
    assert codings_of(study)[""]["origins"] == [sources_of(cohort)[""]]
    assert cohort.manifest["options"]["input"] not in json.dumps(study.summary)


@format_2
def test_an_old_pool_and_its_study_know_their_members_sources(stored):
    cohort = Cohort.open(stored / "eeg-cohort")
    source = sources_of(cohort)[""]
    member = read_json(cohort.file("summary.json")) | {"notes": ["QQ1.edf is short."]}
    pooled = {
        "members": {"ward": member, "tuab": member},
        "sources": {"ward": cohort.manifest["options"]["input"], "tuab": "Temple, letters"},
    }
    edit_summary(cohort.path, **pooled)
    edit_summary(stored / "eeg-study", source=None, cohort_summary=member | pooled)

    for folder in (Cohort.open(cohort.path), Study.open(stored / "eeg-study")):
        assert sources_of(folder) == {"ward": source, "tuab": "Temple, letters"}
        assert codings_of(folder)["ward"] == {"origins": [source], "stated": []}
    page = page_of(stored / "eeg-study")
    assert "We pooled ward and tuab" in page
    assert "QQ" not in page


@all_formats
@pytest.mark.parametrize("content", ["", '{"n_partic', "[]", "null", "{}"])
def test_a_summary_that_is_not_one_gives_a_short_error(stored, cli, content):
    for name in ("fmri-cohort", "fmri-study", "eeg-study", "eeg-search"):
        (stored / name / "summary.json").write_text(content)
    out = ("--out", stored / "new")
    for command in (
        ("report", stored / "fmri-study"),
        ("report", stored / "eeg-search"),
        ("audit", stored / "eeg-study", *out),
        ("predict", stored / "eeg-study", stored / "eeg-cohort", *out),
        ("fmri", "interpret", stored / "fmri-study"),
        ("fmri", "study", stored / "fmri-cohort", "--target", "group", *out),
    ):
        status, _, error = cli(*command)
        assert status == 1, command
        assert "summary.json is missing or damaged" in error
        assert error.count("\n") == 1


@all_formats
@pytest.mark.parametrize(
    "damage",
    [{"balanced_accuracy": "high"}, {"notes": 3}, {"tests": [{}]}, {"cohort_summary": {}}],
    ids=str,
)
def test_a_summary_with_a_damaged_field_gives_a_short_error(stored, damage):
    edit_summary(stored / "fmri-study", **damage)
    with pytest.raises(InputError, match="summary.json is .*damaged"):
        neurotrait.report(stored / "fmri-study")


@all_formats
@pytest.mark.parametrize("field", ["format_version", "kind", "options", "fingerprint", "files"])
def test_a_manifest_that_lacks_a_field_gives_a_short_error(stored, field):
    path = stored / "fmri-study" / "neurotrait.json"
    manifest = read_json(path)
    del manifest[field]
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="neurotrait.json is damaged"):
        Study.open(path.parent)
