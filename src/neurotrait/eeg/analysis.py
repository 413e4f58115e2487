"""The EEG side of a study: its channels and its models."""

from dataclasses import asdict

from neurotrait.eeg.features.recognition import common_channels
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.models import CONTROLS, MODELS
from neurotrait.eeg.models.network import NETWORK, EegJob
from neurotrait.eeg.networks.architectures import network_name, source_digest
from neurotrait.eeg.options import VALIDATION_SHARE, EegStudyOptions, Training
from neurotrait.eeg.results import write_network_results
from neurotrait.eeg.summary import EegFacts
from neurotrait.errors import InputError, listing
from neurotrait.execution.device import lacks_bfloat16
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Study
from neurotrait.study.analysis import Analysis, Findings, Judge, SavedModels
from neurotrait.study.checks.comparison import ModelResult
from neurotrait.study.checks.suite import Checks
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import load_models
from neurotrait.study.people.arms import Arm, Arms
from neurotrait.study.summary import read_summary


class EegAnalysis(Analysis[StoredWindows, Training]):
    """A network for each seed and fold, beside linear models and any controls."""

    main_model = NETWORK
    reference = NETWORK.name
    progress_title = "Training the networks"
    shortcuts = ("--device cuda", "fewer --seeds or --epochs", "a smaller --train-size")

    def __init__(self, arms: Arms, options: EegStudyOptions, notes: Notes) -> None:
        self._arms = arms
        self._notes = notes
        test_cohorts = [arm.cohort for arm in arms.tests]
        self._channels = common_channels(arms.training.cohort, test_cohorts, notes)
        self.settings = Training.of(vars(options) | {"model": network_name(options.model)})
        self.other_models = [*load_models(MODELS, MODELS), *load_models(CONTROLS, options.control)]
        self.scheme = Scheme(
            n_folds=options.folds,
            seed=options.seed,
            n_seeds=options.seeds,
            validation_share=VALIDATION_SHARE,
            train_size=options.train_size,
        )
        self.recorded_options = {
            "seeds": options.seeds,
            "train_size": options.train_size,
            "control": list(options.control),
            **asdict(self.settings),
            "model_source": source_digest(self.settings.model),
        }

    def data(self, arm: Arm) -> StoredWindows:
        return StoredWindows.of(arm, self._channels)

    def advice(self, workers: Workers) -> str | None:
        if self.settings.precision == "bfloat16" and lacks_bfloat16(workers):
            return (
                "This CPU has no hardware support for bfloat16, so --precision float32 is far "
                "faster."
            )
        return None

    def write_results(
        self, draft: Draft, job: EegJob, main: ModelResult, checks: Checks, judge: Judge
    ) -> Findings:
        return write_network_results(
            draft, job, main, self._arms, self._channels, checks, judge, self._notes
        )


def restore(study: Study, new: Arm) -> SavedModels[StoredWindows]:
    """Return a finished study's network, and the new people's windows on its channels."""
    channels = read_summary(study, EegFacts).channels
    absent = [name for name in channels if name not in new.cohort.summary["channels"]]
    if absent:
        raise InputError(
            f"{new.name} lacks {listing(absent)}, which the study uses. Train on a cohort that was "
            "prepared with --channels 19."
        )
    return SavedModels(NETWORK, others=[], training=None, new=StoredWindows.of(new, channels))
