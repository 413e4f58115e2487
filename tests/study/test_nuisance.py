"""What `--adjust` and `--harmonise` remove, in a study and from new people."""

import numpy as np
import pytest
from scipy import special
from study_helpers import SMALLEST, UNTUNED, prepare_series

import neurotrait
from neurotrait import InputError, fmri
from neurotrait.simulation import signals

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

SITES = np.repeat(["north", "south"], 12)


def test_a_confound_in_a_few_parcels_is_found_and_can_be_controlled():
    """Size drives the coupling of three parcels, and the label only goes with size."""
    rng = np.random.default_rng(0)
    table = signals.people(120, rng).assign(size=rng.random(120))
    is_big = rng.random(120) < special.expit(8 * table["size"] - 4)
    table["group"] = np.where(is_big, "big", "control")
    series = {
        id_: signals.parcel_series(200, 12, [1, 5, 9], 0.9 * size**2, rng)
        for id_, size in zip(table["participant_id"], table["size"], strict=True)
    }
    cohort = prepare_series(table, series, "cohort")
    options = UNTUNED | {"permutations": 39, "models": "none"}

    study = fmri.study(cohort, out="plain", **options)
    assert study.summary["n_significant"] == 3
    rows = study.table("confounds").query("confound == 'size' and model == 'significant_parcels'")
    assert rows["leans"].tolist() == [True]
    assert "The column size could account for the whole result." in study.report.read_text("utf-8")

    adjusted = fmri.study(cohort, adjust="size", out="adjusted", **options)
    assert adjusted.summary["n_significant"] == 0


def test_people_of_a_training_site_get_the_same_score_alone_as_among_others(matrix_cohort):
    study = fmri.study(matrix_cohort("a", site=SITES), harmonise="site", out="study", **SMALLEST)
    new = matrix_cohort("b", seed=1, site=SITES[::-1])
    everyone = neurotrait.predict(study, new, out="all.tsv")
    few = neurotrait.predict(study, new, where=["group=patient", "site=south"], out="few.tsv")
    both = few.merge(everyone, on=["participant_id", "parcel"], suffixes=("_few", "_everyone"))
    assert len(both) == 12
    np.testing.assert_allclose(both["score_few"], both["score_everyone"], atol=1e-4)


@pytest.mark.parametrize("column", ["site", "cohort"])
def test_a_new_site_is_standardised_by_itself_only_if_large_and_mixed(matrix_cohort, column):
    training = matrix_cohort("first/cohort", site=SITES)
    study = fmri.study(training, harmonise=column, out="study", **SMALLEST)
    new = matrix_cohort("second/cohort", seed=1, count=44, site="east", room=np.arange(44) // 6)
    assert neurotrait.predict(study, new, out="p.tsv")["participant_id"].nunique() == 44
    with pytest.raises(InputError, match="has 6 people"):
        neurotrait.predict(study, new, where="room=0", out="refused.tsv")
    with pytest.raises(InputError, match="would remove the trait"):
        neurotrait.predict(study, new, where="group=patient", out="refused.tsv")
