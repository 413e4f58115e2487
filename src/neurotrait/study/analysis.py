"""What a kind of data gives the one study driver: its models, its data and its own tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from neurotrait.cohorts.pooling import PoolWriter
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Study
from neurotrait.study.checks.comparison import Claim, ModelResult
from neurotrait.study.checks.suite import Assessment, Checks
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import Data, Job, Model, Settings
from neurotrait.study.options import PredictOptions
from neurotrait.study.people.arms import Arm, Arms, DataKind


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an analysis adds to a study's summary. Each part is a record of the summary's fields."""

    study: Any
    training: Any
    """The main model's result in the training cohort."""
    tests: Mapping[str, Any]
    """The same for each test cohort, by name."""
    assessments: Mapping[Arm, Assessment]
    """What the `Judge` said of each arm."""


Judge = Callable[[Arm, Claim], Assessment]
"""Gives the verdict in an arm, once the main model has been tested against its null there."""


class Analysis(ABC, Generic[Data, Settings]):
    """One study's fMRI or EEG side. Making it settles the parcels or channels, and fits nothing."""

    main_model: Model[Data, Settings]
    """The model whose result is the study's."""
    other_models: Sequence[Model[Data, Settings]]
    reference: str
    """The name of the model that the others are compared with."""
    scheme: Scheme
    settings: Settings
    recorded_options: dict[str, Any]
    """The options that only this kind of data has, as the manifest records them."""
    progress_title: str
    shortcuts: Sequence[str]
    """Options that would shorten the study, which the estimate of its time offers."""

    @abstractmethod
    def data(self, arm: Arm) -> Data:
        """Return an arm's brain data, in a form that is read only when it is needed."""

    def advice(self, workers: Workers) -> str | None:
        """Return anything that the user should hear before the work starts on these workers."""
        return None

    def further_tasks(self, job: Job[Data, Settings]) -> list[Task]:
        """Plan work that belongs to no model, to run beside theirs."""
        return []

    @abstractmethod
    def write_results(
        self,
        draft: Draft,
        job: Job[Data, Settings],
        main: ModelResult,
        checks: Checks,
        judge: Judge,
    ) -> Findings:
        """Test the main model in every arm, and write the tables of this kind of data."""


class SavedModels(NamedTuple, Generic[Data]):
    """A finished study's models, and the data that they need to score new people."""

    main: Model[Data, Any]
    others: Sequence[Model[Data, Any]]
    training: Data | None
    """None if this kind of study keeps no training data."""
    new: Data


@dataclass(frozen=True, kw_only=True)
class Modality(DataKind):
    """A kind of brain data, as the commands that serve both kinds see it."""

    write_pool: PoolWriter
    analyse: Callable[[Arms, Any, Notes], Analysis[Any, Any]]
    """Takes the arms, the options of its own `study` command, and the log."""
    restore: Callable[[Study, Arm, PredictOptions, Notes], SavedModels[Any]]
    """Takes a finished study, the new people, the options, and the log."""
