"""A test cohort that lacks every parcel that a study classifies."""

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")
STUDY = {"target": "group", "parcels": 3, "permutations": 0, "folds": 2, "jobs": 1}


def prepare(name, seed, dead_column=None):
    series = np.random.default_rng(seed).normal(size=(20, 60, 12))
    if dead_column is not None:
        series[:, :, dead_column] = 0
    table = pd.DataFrame({"participant_id": [f"{name}{number}" for number in range(20)]})
    table["group"] = ["patient", "control"] * 10
    by_id = dict(zip(table["participant_id"], series, strict=True))
    return fmri.prepare(by_id, participants=table, out=name, jobs=1)


def test_a_study_is_refused_and_predict_gives_the_models_that_remain():
    training, test = prepare("home", 0), prepare("away", 1, dead_column=2)
    with pytest.raises(InputError, match="away lacks every parcel"):
        fmri.study(training, test=test, out="refused", **STUDY)
    study = fmri.study(training, models="whole_brain,stack", out="study", **STUDY)
    predictions = neurotrait.predict(study, test, out="predictions.tsv")
    assert list(predictions["model"]) == ["whole_brain"] * 20
