"""Clinical EEG, as the commands that serve both kinds of data see it."""

from neurotrait.eeg.features.measured import measured
from neurotrait.eeg.features.recognition import near_copies, same_data
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.options import EegStudyOptions
from neurotrait.eeg.pooling import write_pool
from neurotrait.notes import Notes
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.study.analysis import Analysis, Modality, SavedModels
from neurotrait.study.options import PredictOptions
from neurotrait.study.people.arms import Arm, Arms


# The analysis imports torch, which takes seconds. So it waits until the people are settled.
def _analyse(arms: Arms, options: EegStudyOptions, notes: Notes) -> Analysis:
    from neurotrait.eeg.analysis import EegAnalysis

    return EegAnalysis(arms, options, notes)


def _restore(
    study: Study, new: Arm, options: PredictOptions, notes: Notes
) -> SavedModels[StoredWindows]:
    from neurotrait.eeg.analysis import restore

    return restore(study, new)


EEG = Modality(
    study_kind=Kind.EEG_STUDY,
    same_data=same_data,
    near_copies=near_copies,
    measured=measured,
    write_pool=write_pool,
    analyse=_analyse,
    restore=_restore,
)
