"""A running study reads the cohort that it opened, or stops."""

from unittest import mock

import pytest
from study_helpers import SMALLEST

from neurotrait import InputError, fmri
from neurotrait.fmri.models import fitting
from neurotrait.fmri.models.classifier import cross_validate

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

IDS = [f"cohort{number:02}" for number in range(24)]


@pytest.fixture
def disturbed_study(matrix_cohort):
    """Run a study, and before its first fit prepare its cohort again, with these ids."""

    def run(cohort, ids):
        def disturb_and_fit(*arguments):
            if fit.call_count == 1:
                matrix_cohort("cohort", overwrite=True, participant_id=ids, room=1)
            return cross_validate(*arguments)

        with mock.patch.object(fitting, "cross_validate", side_effect=disturb_and_fit) as fit:
            study = fmri.study(cohort, out="study", **SMALLEST)
        assert fit.called
        return study

    return run


def test_preparing_the_same_people_again_disturbs_no_running_study(matrix_cohort, disturbed_study):
    cohort = matrix_cohort("cohort")
    expected = fmri.study(cohort, out="undisturbed", **SMALLEST)
    assert disturbed_study(cohort, IDS).parcels.equals(expected.parcels)


def test_preparing_other_people_stops_a_running_study(matrix_cohort, disturbed_study):
    cohort = matrix_cohort("cohort")
    expected = fmri.study(cohort, out="undisturbed", **SMALLEST)
    with pytest.raises(InputError, match="cohort was written again"):
        disturbed_study(cohort, ["zz", *IDS[1:]])
    with pytest.raises(InputError, match="open it again"):
        cohort.array("connectomes")

    # Nothing that was fitted to the other people is taken up again.
    matrix_cohort("cohort", overwrite=True)
    assert fmri.study(cohort, out="study", **SMALLEST).parcels.equals(expected.parcels)
