"""Resting fMRI, as the commands that serve both kinds of data see it."""

from neurotrait.errors import InputError
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.features.measured import measured
from neurotrait.fmri.features.recognition import near_copies, same_data
from neurotrait.fmri.options import FmriStudyOptions
from neurotrait.fmri.pooling import write_pool
from neurotrait.notes import Notes
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.study.analysis import Analysis, Modality, SavedModels
from neurotrait.study.options import PredictOptions
from neurotrait.study.people.arms import Arm, Arms


# The analysis imports torch, which takes seconds. So it waits until the people are settled.
def _analyse(arms: Arms, options: FmriStudyOptions, notes: Notes) -> Analysis:
    from neurotrait.fmri.analysis import FmriAnalysis

    return FmriAnalysis(arms, options, notes)


def _restore(
    study: Study, new: Arm, options: PredictOptions, notes: Notes
) -> SavedModels[Connections]:
    if options.model:
        raise InputError(
            f"--model {options.model}: {study.path} is an fMRI study, and has no network."
        )
    from neurotrait.fmri.analysis import restore

    return restore(study, new, notes)


FMRI = Modality(
    study_kind=Kind.FMRI_STUDY,
    same_data=same_data,
    near_copies=near_copies,
    measured=measured,
    write_pool=write_pool,
    analyse=_analyse,
    restore=_restore,
)
