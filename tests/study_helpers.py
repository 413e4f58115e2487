"""Simulated cohorts for the tests of studies, and ways to make those studies quick."""

from unittest import mock

import numpy as np
import pandas as pd

from neurotrait import fmri
from neurotrait.notes import Notes
from neurotrait.simulation import signals
from neurotrait.study.people.choosing import Choice, choose_sample

UNTUNED = {"target": "group", "C": 1, "gamma": "scale", "folds": 4, "permutations": 0, "jobs": 1}
"""The options of a study that neither tunes nor permutes."""
SMALLEST = UNTUNED | {"folds": 3, "models": "none", "parcels": "1-2"}
"""The options of a study whose scores do not matter."""

PARCEL_NAMES = [
    f"7Networks_LH_{network}_{number}"
    for number in (1, 2, 3)
    for network in ("Vis", "Default", "Cont", "Limbic")
]
PLANTED = [2, 6, 10]
"""The labels of the parcels that are coupled in the group `planted`: the Default network."""


def no_reports():
    """Return a context in which commands write no page, which takes most of a small one's time."""
    return mock.patch("neurotrait.reporting.add_report")


def exact_svm():
    """Return a context in which the solver runs on until it agrees closely with LibSVM."""
    return mock.patch("neurotrait.fmri.models.svm._TOLERANCE", 5e-5)


def simulate_people(count, seed, global_signal=0.0):
    """Return a table of people at three sites, and each one's series of 12 named parcels, by id.

    `global_signal` is the size of a signal that is added to all parcels.
    """
    rng = np.random.default_rng(seed)
    table = signals.people(count, rng).assign(site=np.resize(list("abc"), count))
    series = {}
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        coupling = 0.6 if group == "planted" else 0.0
        values = signals.parcel_series(150, 12, np.subtract(PLANTED, 1), coupling, rng)
        values += global_signal * rng.standard_normal((150, 1))
        series[id_] = pd.DataFrame(values, columns=PARCEL_NAMES)
    return table, series


def with_parcels(series, names):
    """Keep these parcels of everyone's series, in this order."""
    return {id_: values[names] for id_, values in series.items()}


def prepare_series(table, series, out):
    """Prepare a cohort of (volumes, parcels) series, without its page."""
    with no_reports():
        return fmri.prepare(series, participants=table, time_axis="rows", out=out, jobs=1)


def text_table(**columns):
    """Return a participants table of text, as a cohort keeps it, with the ids p0, p1 and so on."""
    table = pd.DataFrame(columns).astype("str")
    return table.assign(participant_id=[f"p{row}" for row in range(len(table))])


def sample_of(table, **choices):
    """Choose a sample from a table of text. The target is the column `group`."""
    return choose_sample(table, Choice(target="group", **choices), Notes())


def is_planted(cohort):
    """Return each person's label."""
    return (cohort.participants["group"] == "planted").to_numpy()


def significant(parcels, column="p_fwe"):
    """Return the labels of the significant parcels."""
    return parcels["parcel"][parcels[column] <= 0.05].tolist()


def scores_of(predictions, condition):
    """Return the scores of the rows that meet a condition, of which there must be some."""
    scores = predictions.query(condition)["score"].to_numpy()
    assert len(scores) > 0
    return scores


def verdict_of(summary):
    """Return the verdict of a study, a test cohort or an audit, with its two lists of columns."""
    return summary["verdict"], summary["confounded_by"], summary["to_review"]
