"""What a study's page takes from its summary."""

import json

import numpy as np
import pytest

import neurotrait
from neurotrait import Study, fmri
from neurotrait.reporting import answer, write_overview

QUICK = {
    "target": "group",
    "C": 1,
    "gamma": "scale",
    "permutations": 0,
    "parcels": "1-2",
    "jobs": 1,
}

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def test_model_titles_and_caveats_come_from_the_summary(matrix_cohort):
    study = fmri.study(matrix_cohort("cohort"), folds=2, out="study", **QUICK)
    titles = study.summary["model_titles"] | {"tangent": "A model <of mine>"}
    summary = study.summary | {"model_titles": titles, "caveats": ["Mind the gap."]}
    study.file("summary.json").write_text(json.dumps(summary))

    page = neurotrait.report("study").read_text("utf-8")
    assert '<td class="text name">A model &lt;of mine&gt;</td>' in page
    assert "Whole brain, matrix logarithm" not in page
    assert "<dt>Caution</dt>\n<dd>Mind the gap." in page
    assert answer(Study.open("study"))[3].startswith("  Caution: Mind the gap.")


def test_an_fmri_study_with_a_split_column_is_not_called_cross_validated(matrix_cohort, tmp_path):
    cohort = matrix_cohort("cohort", split=np.repeat(["train", "test"], [16, 8]))
    study = fmri.study(cohort, test=matrix_cohort("other", seed=1), out="study", **QUICK)

    page = study.report.read_text("utf-8")
    assert "In 8 held-out people, the best parcel" in page
    assert "in the predefined test set of 8 people" in page
    assert "cross-validat" not in page.lower()

    write_overview(tmp_path / "plan.html", "plan", {"study": study})
    assert '<td class="text">cohort</td><td>8</td>' in (tmp_path / "plan.html").read_text("utf-8")
