"""The values that Python callers give and get: choices are checked, and numbers are numbers."""

import numpy as np
import pytest
from study_helpers import SMALLEST, text_table

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.tables.numbers import with_numbers

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

ALSO_REQUIRED = {
    fmri.prepare: {"participants": "people.tsv"},
    fmri.study: {"target": "group"},
    eeg.study: {"target": "group"},
    neurotrait.predict: {"cohort": "cohort"},
}


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        (fmri.prepare, "values", "R"),
        (fmri.prepare, "summary", "Mean"),
        (fmri.prepare, "overlap", None),
        (fmri.prepare, "time_axis", 0),
        (eeg.prepare, "channels", 20),
        (eeg.prepare, "no_asr", "no"),
        (eeg.study, "drop_shared", "Test"),
        (eeg.study, "precision", "half"),
        (fmri.study, "drop_shared", True),
        (neurotrait.audit, "independent", "false"),
        (neurotrait.predict, "drop_shared", "training"),
    ],
)
def test_a_mistyped_choice_is_refused_in_python(command, name, value):
    options = {"out": "out", name: value} | ALSO_REQUIRED.get(command, {})
    with pytest.raises(InputError, match=f"^`{name}` must be one of .*, but is {value!r}"):
        command("input", **options)


def test_numbers_are_numbers_and_ids_are_text():
    table = text_table(age=["9,99", "64", "-999"], n=[3, 10, 2], code=["007", "1", "2"])
    table = with_numbers(table.assign(participant_id=["1", "2", "3"], band=["1", "2", "3+"]))
    assert table["age"].tolist() == pytest.approx([9.99, 64, np.nan], nan_ok=True)
    assert table["n"].tolist() == [3, 10, 2]
    assert list(table.select_dtypes("str")) == ["code", "participant_id", "band"]
    capped = with_numbers(text_table(age=["09", "10.5", "89+"]))
    assert capped["age"].tolist() == pytest.approx([9, 10.5, np.nan], nan_ok=True)


def test_every_table_of_people_has_ages_as_numbers(matrix_cohort):
    cohort = matrix_cohort("cohort", age=np.repeat([9.99, 64], 12))
    study = fmri.study(cohort, out="study", **SMALLEST)
    matched = neurotrait.match(cohort, target="group", on="age", out="matched.tsv")
    for people in (cohort.participants, study.participants, matched.table):
        assert people["age"].max() == 64
