"""The tables and methods on the pages of studies and audits."""

import re

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import fmri
from neurotrait.cohorts.disclosure import count_excluded, left_out
from neurotrait.cohorts.flow import count_steps, steps_of_choosing
from neurotrait.reporting.checks.models import model_tables
from neurotrait.reporting.fmri.brain_figure import ScoreMap
from neurotrait.reporting.fmri.brain_viewer import _map_data

QUICK = {"target": "group", "C": 1, "gamma": "scale", "folds": 3, "permutations": 0, "jobs": 1}

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def text_of(html):
    """Return the words of some HTML, with a bar after each cell of a table."""
    html = re.sub(r"</t[dh]>", " | ", html)
    return " ".join(re.sub(r"<[^>]*>", "", html).replace("&#39;", "'").split())


def page_of(study):
    return text_of(study.report.read_text("utf-8"))


def totals(flow, role):
    return flow[flow["role"] == role].groupby("step")["n"].sum().to_dict()


def prepare(name, z, first_id=0, **columns):
    """Prepare (people, parcels, parcels) Fisher z. The last row of the table has no data."""
    ids = [f"{name}{first_id + number:03}" for number in range(len(z) + 1)]
    matrices = np.where(np.eye(z.shape[1]), 1, np.tanh((z + z.mT) / 2))
    table = pd.DataFrame(columns).reindex(range(len(ids))).assign(participant_id=ids)
    return fmri.prepare(
        dict(zip(ids[:-1], matrices, strict=True)), participants=table, out=name, jobs=1
    )


def noise(count, seed):
    return np.random.default_rng(seed).normal(0, 0.1, (count, 8, 8))


def test_a_cohort_that_is_its_own_test_cohort_loses_nobody_twice():
    groups = np.resize(["patient", "control"], 40).astype(object)
    groups[[0, 38]] = None
    cohort = prepare("cohort", noise(40, 0), group=groups, site=np.repeat(["a", "b"], [26, 14]))
    options = {"where": "site=a", "test": cohort, "test_where": "site=b", "models": "none"}
    study = fmri.study(cohort, out="study", parcels="1", **options, **QUICK)

    flow = study.table("flow")
    in_training = {"people_lost": 1, "in_cohort": 40, "left_out": 15, "analysed": 25}
    assert totals(flow, "training") == in_training
    assert totals(flow, "test") == {"in_cohort": 40, "left_out": 27, "analysed": 13}
    assert left_out(study) == 15
    page = page_of(study)
    assert "In the cohort | 40 | 18 | 20 | 2 |" in page
    assert "Left out: does not meet site=a | 14 | 6 | 7 | 1 |" in page
    assert "Left out: group is missing | 1 | 0 | 0 | 1 | Analysed | 25 | 12 | 13 | 0 |" in page
    assert "condition: site=a. The people came from this site: a (25)." in page
    assert "condition: site=b. The people came from this site: b (13)." in page

    # A folder without the table gets the same counts from its lists of ids.
    study.manifest["files"].remove("flow.tsv")
    for role in ("training", "test"):
        assert totals(count_excluded(study), role) == totals(flow, role)


def test_a_person_counts_once_and_only_when_their_last_recording_goes():
    exclusions = pd.DataFrame(
        [("a", "asleep"), ("b", "asleep"), ("b", "group is missing"), ("c", "asleep")],
        columns=["participant_id", "reason"],
    )
    steps = steps_of_choosing(exclusions, ["a", "d", "d", "e"], test_set=["d", "d"])
    flow = count_steps(steps, "cohort", "training").fillna("")
    assert flow[["step", "reason", "n"]].to_numpy().tolist() == [
        ["in_cohort", "", 5],
        ["left_out", "group is missing", 1],
        ["left_out", "asleep", 1],
        ["analysed", "", 3],
        ["training_set", "", 2],
        ["test_set", "", 1],
        ["partly_left_out", "asleep", 1],
    ]


def test_a_pool_tells_a_lost_person_from_their_namesake_in_another_member():
    groups = np.resize(["patient", "control"], 13)
    first = prepare("p", noise(12, 0), group=groups[:12])
    first.path.rename("first")
    prepare("p", noise(13, 1), first_id=12, group=groups)  # its p012 is another person
    pool = neurotrait.pool(["first", "p"], out="pool")
    study = fmri.study(pool, out="study", parcels="1", models="none", **QUICK)
    expected = {"people_lost": 2, "in_cohort": 25, "analysed": 25}
    assert totals(study.table("flow"), "training") == expected


def test_a_test_cohort_has_its_own_verdict_and_one_class_is_never_compared():
    is_patient = np.resize([True, False], 40)
    groups = np.where(is_patient, "patient", "control")
    planted = noise(40, 0)
    planted[is_patient, 0] += 0.4
    shifted = noise(40, 1)
    shifted[:, 0] += 0.4  # everyone looks like a patient
    test = prepare("shifted", shifted, group=groups)
    options = QUICK | {"permutations": 19, "parcels": "1"}
    study = fmri.study(prepare("cohort", planted, group=groups), test=test, out="study", **options)

    transfer, html = study.summary["tests"][0], study.report.read_text("utf-8")
    page = text_of(html)
    assert '<span class="verdict detected">detected</span>' in html
    assert (
        "Test: shifted | inconclusive: gives nearly everyone one class | 0 of 1 | 0 of 1 | "
        f"{transfer['threshold']:.1%} |"
    ) in page
    assert "1 | 100.0% significant | 50.0% not significant |" in page

    in_test = page[page.index("Test cohort: shifted") : page.index("Sensitivity is the share")]
    assert "Whole brain | inconclusive: gives nearly everyone one class | 50.0%" in in_test
    assert "| 100.0% | 0.0% |" in in_test
    assert "--harmonise cohort" in in_test
    assert not re.search("better|worse", in_test)


def test_what_motion_accounts_for_is_marked_in_every_table():
    is_patient = np.resize([True, False], 80)
    motion = 0.2 + 0.1 * is_patient + np.random.default_rng(2).normal(0, 0.04, 80)
    z = noise(80, 0)
    z[:, 0] += 4 * motion[:, None] - 1
    cohort = prepare("cohort", z, group=np.where(is_patient, "patient", "control"), mean_fd=motion)
    test = prepare("other", noise(20, 1), group=np.resize(["patient", "control"], 20))
    study = fmri.study(cohort, test=test, out="study", **QUICK | {"permutations": 19})

    html = study.report.read_text("utf-8")
    assert study.parcels["confounded_by"].iloc[0] == "mean_fd"
    assert re.search(r"\| 1 \| [\d.]+% confounded by mean_fd \|", text_of(html))
    assert 'class="verdict detected"' not in html
    assert "None of them is a finding" in html
    in_training, in_test = model_tables(study)
    marked = {row.name: row.confounded_by for row in in_training.rows}
    assert marked["whole_brain"] == marked["parcel_mean"] == ["mean_fd"]
    assert marked["confounds_only"] == []
    assert [row.name for row in in_test.rows] == ["parcel_mean", "whole_brain", "tangent"]


def test_a_confounded_parcel_gets_no_colour_on_the_brain():
    scores = pd.Series([0.9, 0.8])
    data = _map_data(ScoreMap("", scores, pd.Series([False, True]), pd.Series([True, False])))
    assert data["scores"] == [-1, 0.8]
    assert data["texts"] == ["90.0%, confounded", "80.0%"]


def test_the_methods_and_the_manifest_state_each_models_settings(matrix_cohort):
    cohort = matrix_cohort("cohort", site=np.repeat(["a", "b"], 12))
    options = QUICK | {"C": "1,2", "parcels": "1-2", "models": "whole_brain,tangent,stack"}
    study = fmri.study(cohort, out="study", **options)

    settings, page = study.manifest["models"], page_of(study)
    assert settings["parcel_mean"]["gamma"] == pytest.approx([1 / 7])
    assert settings["whole_brain"]["gamma"] == pytest.approx([1 / 28])
    used = study.table("models").set_index("model")
    assert settings["whole_brain"]["C_used"] == pytest.approx(used.loc["whole_brain", "C"], 1e-4)
    assert settings["tangent"]["C"] == [4]
    assert "chose C from 1, 2 and gamma from 0.0357" in page
    assert "a linear SVM with C = 4 and no tuning" in page
    assert "from 17 values between 0.01 and 1,000,000" in page
    assert "site defined the blocks within which labels were permuted (the default)" in page
    assert study.manifest["controls"]["by_default"] == ["blocks"]


def test_an_audit_shows_its_only_model_its_blocks_and_its_sites():
    truth = np.resize(["patient", "control"], 40)
    table = pd.DataFrame(
        {
            "participant_id": [f"p{number}" for number in range(40)],
            "truth": truth,
            "predicted": np.where(np.arange(40) < 10, "patient", truth),
            "site": np.repeat(["north", "south"], [36, 4]),
            "pair": np.repeat(np.arange(20), 2),
        }
    )
    audit = neurotrait.audit(table, where="site=north", blocks="pair", out="audit")

    page = page_of(audit)
    assert re.search(r"These predictions \| 86\.1% \S+ \| 100\.0% \| 72\.2% \|", page)
    assert "pair defined the blocks within which labels were permuted (named with --blocks)" in page
    assert "With predictions | 40 | 20 | 20 | Left out: does not meet site=north | 4 | 2 |" in page
    assert audit.manifest["sites"] == {"trained_on": None, "held_out": ["north"], "tested_on": {}}
