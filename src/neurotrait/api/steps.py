"""The commands that a plan can hold."""

from neurotrait.api import (
    eeg_prepare,
    eeg_study,
    fmri_interpret,
    fmri_prepare,
    fmri_study,
    predictions,
    samples,
)
from neurotrait.auditing.options import AuditOptions
from neurotrait.cohorts.options import PoolOptions
from neurotrait.eeg.options import EegStudyOptions, SearchOptions
from neurotrait.eeg.preparing.options import EegPrepareOptions
from neurotrait.fmri.options import FmriStudyOptions, InterpretOptions, VolumesOptions
from neurotrait.fmri.preparing.options import FmriPrepareOptions
from neurotrait.matching.options import MatchOptions
from neurotrait.plans.steps import Command, Output
from neurotrait.study.options import PredictOptions

STEPS = {
    "fmri prepare": Command(fmri_prepare.prepare, FmriPrepareOptions, Output.FOLDER),
    "fmri study": Command(fmri_study.study, FmriStudyOptions, Output.FOLDER),
    "fmri volumes": Command(fmri_interpret.volumes, VolumesOptions, Output.TABLE),
    "fmri interpret": Command(fmri_interpret.interpret, InterpretOptions, Output.NOTHING_NEW),
    "eeg prepare": Command(eeg_prepare.prepare, EegPrepareOptions, Output.FOLDER),
    "eeg study": Command(eeg_study.study, EegStudyOptions, Output.FOLDER),
    "eeg search": Command(eeg_study.search, SearchOptions, Output.FOLDER),
    "match": Command(samples.match, MatchOptions, Output.TABLE),
    "pool": Command(samples.pool, PoolOptions, Output.FOLDER),
    "predict": Command(predictions.predict, PredictOptions, Output.TABLE),
    "audit": Command(predictions.audit, AuditOptions, Output.FOLDER),
}
