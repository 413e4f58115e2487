"""What a study or an audit says first, and whether its advice can be followed as it is printed."""

import re
import shlex
from itertools import count

import numpy as np
import pandas as pd
import planted_parcels as parcels
import pytest
from planted_predictions import (
    HIGHER_IF_ILL,
    IS_ILL,
    N_PEOPLE,
    SIGN,
    TRUE_EFFECT,
    UNEVEN_SITES,
    dates,
    noise,
    predictions,
)
from study_helpers import no_reports

import neurotrait
from neurotrait import Study, fmri
from neurotrait.reporting import answer

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

MEAN_FD = 1 + 0.1 * HIGHER_IF_ILL
EVEN_SITES = np.resize(list("aabb"), N_PEOPLE)
ODD_NAME = "<b>it's a + b, c"


@pytest.fixture(autouse=True)
def _no_pages():
    """A test that reads a page writes it with `page_of`."""
    with no_reports():
        yield


def page_of(study):
    return neurotrait.report(study).read_text("utf-8")


def audit(table, **options):
    return neurotrait.audit(table, out="first", overwrite=True, **options)


def said(study, label):
    """Return one paragraph of the first screen."""
    (line,) = [line for line in answer(study) if line.startswith(f"  {label}: ")]
    return line.removeprefix(f"  {label}: ")


@pytest.fixture
def follow(cli):
    """Audit a table, and again as a paragraph advises. Return both audits."""

    def both(table, label="Next", **options):
        table.to_csv("predictions.csv", index=False)
        first = audit("predictions.csv", **options)
        advice = said(first, label)
        for command in re.findall("`neurotrait (.*)`", advice):
            assert cli(*shlex.split(command.replace("FOLDER", "first")))[0] == 0
        (added,) = re.findall(r"(?:[Gg]ive|with) (--.*)\.$", advice)
        status, _, error = cli("audit", "predictions.csv", "--out", "second", *shlex.split(added))
        assert status == 0, error
        return first, Study.open("second")

    return both


@pytest.fixture
def cohort(tmp_path):
    seeds = count()

    def prepare(name, *effects, **columns):
        return parcels.prepare_planted(tmp_path / name, next(seeds), *effects, **columns)

    return prepare


def study_of(cohort, **options):
    return fmri.study(cohort, out="study", overwrite=True, **parcels.QUICK | options)


@pytest.mark.parametrize(
    ("scores", "verdict", "opening"),
    [
        (TRUE_EFFECT, "detected", "Detected. These predictions beat chance, and no nuisance"),
        (HIGHER_IF_ILL, "confounded", "Confounded. These predictions beat chance, but head motion"),
        (noise(5), "not_detected", "Not detected. These predictions were not shown"),
        (
            0.8 * TRUE_EFFECT + 2.6,
            "inconclusive",
            "Inconclusive. These predictions cannot be judged",
        ),
    ],
)
def test_the_terminal_and_the_page_open_with_the_verdict(cli, scores, verdict, opening):
    predictions(scores, mean_fd=MEAN_FD).to_csv("predictions.csv", index=False)
    status, out, _ = cli("audit", "predictions.csv", "--out", "audit")
    assert status == 0
    assert out.startswith(opening)
    page = page_of("audit")
    assert f'<header class="screen-of {verdict}">' in page
    assert f"<h1>{out.splitlines()[0].split('. ', 1)[1]}</h1>" in page
    assert not re.search(r"\bp\d+\b", out)


def test_matching_removes_a_confound_within_each_site(follow):
    first, second = follow(predictions(HIGHER_IF_ILL, mean_fd=MEAN_FD, site=EVEN_SITES))
    assert f"averages {MEAN_FD[IS_ILL].mean():.3g} for abnormal" in said(first, "Why")
    assert "<code>neurotrait match " in page_of(first)
    assert second.summary["verdict"] == "not_detected"
    assert second.participants.groupby(["site", "truth"]).size().unstack().std(axis=1).eq(0).all()


@pytest.mark.parametrize(("columns", "blocks"), [({}, "sex"), ({"site": EVEN_SITES}, "site")])
def test_a_category_is_controlled_without_giving_up_the_sites(follow, columns, blocks):
    is_female = HIGHER_IF_ILL > 0
    table = predictions(np.where(is_female, 2, -2), sex=np.where(is_female, "F", "M"), **columns)
    summary = follow(table)[1].summary
    assert (summary["scored_within"], summary["balanced_accuracy"]) == ([blocks], 0.5)


def test_confounds_that_act_together_are_removed_together(follow):
    size = 0.7 * SIGN + noise(6)
    first, second = follow(predictions(HIGHER_IF_ILL + size, mean_fd=MEAN_FD, icv=1500 + 90 * size))
    assert "head motion (mean_fd) and head size (icv) together could" in answer(first)[0]
    assert second.summary["verdict"] == "not_detected"


def test_days_become_the_blocks_but_a_drift_does_not(follow):
    days = np.argsort(np.argsort(HIGHER_IF_ILL)) // 20
    assert follow(predictions(days - 7.0, visit=dates(days)))[1].summary["blocks"] == "visit"

    drift = audit(predictions(TRUE_EFFECT + HIGHER_IF_ILL, visit=dates(400 * HIGHER_IF_ILL // 1)))
    assert said(drift, "Caution").count("depend on the date of recording (visit)") == 1
    assert "list the people of a period" in said(drift, "Next")


def test_the_question_names_an_option_that_settles_it(follow):
    table = predictions(HIGHER_IF_ILL, **{ODD_NAME: (2 * HIGHER_IF_ILL).round().astype(int)})
    first, second = follow(table, "Question")
    assert said(first, "Question").startswith(f"The column {ODD_NAME} could account")
    assert "<b>" not in page_of(first)
    assert second.summary["confounded_by"] == [ODD_NAME]


def test_an_odd_name_stays_whole_in_a_caution():
    table = predictions(TRUE_EFFECT + HIGHER_IF_ILL, **{ODD_NAME: MEAN_FD})
    assert f"depend on {ODD_NAME}, which" in said(audit(table, confound=ODD_NAME), "Caution")


def test_only_what_can_be_a_part_of_the_trait_may_be_ignored(follow):
    table = predictions(TRUE_EFFECT, age=50 + 20 * SIGN + noise(3))
    first, second = follow(table)
    assert answer(first)[0].endswith("cannot be separated from age.")
    assert said(second, "Controlled").endswith("At your request, age went unchecked.")
    assert "--ignore" not in said(audit(table, confound="age"), "Next")
    by_site = predictions(TRUE_EFFECT, site=np.where(IS_ILL, "clinic", "campus"))
    assert "--ignore" not in said(audit(by_site), "Next")


@pytest.mark.parametrize(
    ("table", "options", "label", "words"),
    [
        (predictions(3 * SIGN)[:6], {}, "Next", "Add people"),
        (predictions(SIGN + 4).drop(columns="score"), {}, "Next", "Add the model's scores"),
        (predictions(SIGN).drop(columns=["age", "sex"]), {}, "Next", "a table of age, sex"),
        (
            predictions(np.where(UNEVEN_SITES == "Lyon", 2, -2), site=UNEVEN_SITES),
            {"blocks": "none"},
            "Next",
            "leave out --blocks none.",
        ),
        (
            predictions(HIGHER_IF_ILL, mean_fd=np.where(np.arange(N_PEOPLE) < 7, np.nan, MEAN_FD)),
            {},
            "Next",
            "That leaves out the 7 people with no value.",
        ),
        (
            pd.concat(predictions(HIGHER_IF_ILL, mean_fd=MEAN_FD + more) for more in (0, 0.01)),
            {},
            "Next",
            "make a table with one row for each person",
        ),
        (
            predictions(TRUE_EFFECT, icv=np.where(np.arange(N_PEOPLE) < 24, noise(5), np.nan)),
            {},
            "Controlled",
            "by age or sex. Only 24 people could be checked for head size (icv).",
        ),
        (
            predictions(TRUE_EFFECT, family=np.arange(N_PEOPLE) // 3),
            {},
            "Controlled",
            "People with the same family counted as one observation.",
        ),
    ],
)
def test_an_audit_says_only_what_holds_for_its_table(table, options, label, words):
    assert words in said(audit(table, **options), label)


def test_a_failed_transfer_changes_the_headline(cohort):
    tests = [cohort("same", parcels.SIGN), cohort("other")]
    study = study_of(cohort("training", parcels.SIGN), test=tests, parcels="1-2")
    assert answer(study)[0] == (
        "Detected. Group (patient or control) is detectable in 2 of 2 tested parcels. No parcel "
        "was shown to transfer to other. It transfers to same."
    )
    failed = said(study, "Test in other")
    assert failed.startswith(
        "Not detected. Of the 2 parcels that were significant in training, none"
    )
    assert f"threshold of {study.summary['tests'][1]['threshold']:.1%}" in failed
    assert said(study, "Next").startswith("Give --harmonise cohort")


def test_another_models_dependence_on_motion_is_stated_and_shown_open(cohort):
    moving = cohort("moving", parcels.SIGN, 2 * parcels.MOTION, mean_fd=parcels.MEAN_FD)
    study = study_of(moving, parcels="1-2", models="tangent")
    title = study.summary["model_titles"]["tangent"]
    assert said(study, "Caution").startswith(f"The scores of “{title}” depend on head motion")
    assert said(study, "Next").endswith("give --adjust mean_fd.")
    unfolded = re.sub("<details>.*?</details>", "", page_of(study), flags=re.DOTALL)
    assert re.search(f'The scores depend on it.*\n<td class="text name">{title}', unfolded)

    # A test cohort that lacks the column would make --adjust fail.
    tested = study_of(moving, parcels="1-2", models="tangent", test=cohort("other", parcels.SIGN))
    assert "neurotrait match" in said(tested, "Next")


def test_a_variable_that_was_adjusted_for_is_not_said_to_raise_the_accuracy(cohort):
    study = study_of(
        cohort("true", parcels.SIGN, mean_fd=parcels.MEAN_FD), parcels="1", adjust="mean_fd"
    )
    assert "Adjusting for a variable that differs between" in said(study, "Caution")
    assert "--adjust" not in said(study, "Next")


def test_a_detected_trait_is_not_illustrated_by_a_confounded_parcel(cohort):
    motion = parcels.MOTION + 0.3 * parcels.SIGN
    both = cohort("both", 0.5 * parcels.SIGN, 3 * motion, **{"a, b": motion})
    study = study_of(both, confound="a, b")
    table = study.parcels
    assert pd.notna(table["confounded_by"][table["balanced_accuracy"].idxmax()])
    best_sound = table["balanced_accuracy"][table["confounded_by"].isna()].max()
    result = said(study, "Result")
    assert f"a balanced accuracy of {best_sound:.1%}" in result
    assert result.endswith("could be due to a, b.")


def test_codes_that_were_tested_as_categories_are_adjusted_for_as_such(cohort):
    ward = np.digitize(parcels.MOTION, [-1, 0, 1])
    study = study_of(cohort("wards", 2 * ward, ward=ward), parcels="1-2", confound="ward:category")
    assert said(study, "Next").endswith("give --adjust ward:category.")


@pytest.mark.parametrize(
    ("other_site", "advice"), [("Oslo", "--leave-out site."), (None, "--test COHORT.")]
)
def test_leaving_sites_out_is_advised_only_where_it_runs(cohort, other_site, advice):
    sites = ["Lyon"] * 60 + [other_site] * 60
    study = study_of(cohort("sites", parcels.SIGN, site=sites), parcels="1")
    assert said(study, "Next").endswith(advice)
