"""Long names in figures: different ones stay different, and nothing is clipped or overprinted."""

from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from neurotrait.reporting.checks import figures as check_figures
from neurotrait.reporting.eeg import study_figures
from neurotrait.reporting.labels import short_labels, subgroup_labels
from neurotrait.study.targets import TwoClasses

HOSPITAL = "University Hospital of Greater Manchester"
HOSPITALS = [HOSPITAL, f"{HOSPITAL}, North Wing", f"{HOSPITAL}, South Wing", "Leeds"]
COLUMNS = [f"hospital_that_referred_the_patient_for_the_{nth}_time" for nth in ("first", "last")]
SUBGROUPS = pd.DataFrame(product(COLUMNS, HOSPITALS), columns=["by", "level"])


def test_a_label_keeps_the_words_that_tell_names_apart():
    assert short_labels([*HOSPITALS, HOSPITALS[1]], 24) == [
        "Universi…Manchester",
        "Universi…North Wing",
        "Universi…South Wing",
        "Leeds",
        "Universi…North Wing",
    ]
    assert short_labels([HOSPITAL, "Leeds"], 12) == ["University…", "Leeds"]


@pytest.mark.parametrize("most", [12, 16, 24, 50])
def test_different_names_never_share_a_label(most):
    rng = np.random.default_rng(most)
    words = ["a", "b", " ", "Department of Neurology ", "x" * 30]
    for _ in range(100):
        names = list({"".join(rng.choice(words, rng.integers(1, 7))) for _ in range(12)})
        labels = short_labels(names, most)
        assert len(set(labels)) == len(names)
        assert max(map(len, labels)) <= most


def test_subgroups_are_told_apart_by_column_and_by_level():
    assert len(set(subgroup_labels(SUBGROUPS, 26))) == len(SUBGROUPS)
    assert subgroup_labels(pd.DataFrame({"by": ["sex"], "level": ["male"]}), 26) == ["sex: male"]


def assert_legible(figure, n_rows):
    figure.draw_without_rendering()
    labels = figure.axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == n_rows
    titles = [axes.xaxis.label for axes in figure.axes]
    for texts in (labels, titles):
        boxes = [text.get_window_extent() for text in texts]
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))
        assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)


def test_each_hospital_keeps_its_own_bars():
    classes = pd.DataFrame({"class": ["ill", "well"]})
    cells = SUBGROUPS.merge(classes, how="cross")
    cells = cells.assign(n_in_sample=9, accuracy=0.7, standard_error=np.nan)
    figure = Figure(figsize=(9, 1.2 + 0.45 * len(SUBGROUPS)), layout="constrained")
    study_figures.draw_subgroups(figure, cells, SimpleNamespace(positive="ill", negative="well"))
    assert_legible(figure, len(SUBGROUPS))
    assert len({bar.get_y() for bar in figure.axes[0].patches}) == len(cells)


def test_each_hospital_keeps_its_own_row_of_intervals():
    table = SUBGROUPS.assign(n=120, balanced_accuracy=0.7, ci_low=0.6, ci_high=0.8)
    for name in ("sensitivity", "specificity", "auc"):
        table[[name, f"{name}_ci_low", f"{name}_ci_high"]] = 0.7, 0.6, 0.8
    figure = Figure(figsize=(9, 1.1 + 0.28 * len(table)), layout="constrained")
    check_figures.draw_subgroups(figure, table, TwoClasses("y", "ill", "well"))
    assert_legible(figure, len(table))
