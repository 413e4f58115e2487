"""Finding the kind of brain data that a folder holds, for the commands that serve both."""

from neurotrait.errors import InputError
from neurotrait.storage.folders import Folder
from neurotrait.storage.kinds import Kind
from neurotrait.study.analysis import Modality


def modality_of(folder: Folder) -> Modality:
    """Return the modality of a cohort, or of a study that keeps models."""
    if folder.kind in (Kind.FMRI_COHORT, Kind.FMRI_STUDY):
        from neurotrait.fmri.modality import FMRI

        return FMRI
    if folder.kind in (Kind.EEG_COHORT, Kind.EEG_STUDY):
        from neurotrait.eeg.modality import EEG

        return EEG
    raise InputError(f"{folder.path} holds an {folder.kind}, which keeps no model.")
