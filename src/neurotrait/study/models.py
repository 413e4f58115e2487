"""The Features and Model seams, and what a model is given to work with.

`Data` is one cohort's brain data: `Connections` for fMRI and `StoredWindows` for EEG. `Settings`
are the options that the models of one kind of data share.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from neurotrait.execution.tasks import Task
from neurotrait.stats.nuisance import Nuisance
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Study
from neurotrait.storage.parts import Parts
from neurotrait.study.design.records import Design
from neurotrait.study.options import PredictOptions
from neurotrait.study.targets import Target

Data = TypeVar("Data")
Settings = TypeVar("Settings")

MAIN_JOB = "main"


@dataclass(frozen=True)
class Store:
    """Where one command's tasks keep their results."""

    parts: Parts
    command: str
    """A fingerprint of the command, which is part of every key."""

    def key(self, *things: Any) -> str:
        """Name a task by whatever tells it from the command's other tasks."""
        return digest(self.command, *things)

    def array(self, key: str, name: str) -> np.ndarray:
        """Read one of a finished task's arrays."""
        return np.array(self.parts.array(key, name))


class Inputs(NamedTuple, Generic[Data]):
    """Some people's brain data, and what is to be removed from their features."""

    data: Data
    nuisance: Nuisance


class TrainingSet(NamedTuple, Generic[Data]):
    """What a model is fitted to once more, to score other people."""

    inputs: Inputs[Data]
    labels: np.ndarray
    learners: np.ndarray
    """A mask of the cases that may be trained on."""


class Scores(NamedTuple):
    """A model's scores for one cohort's cases."""

    values: np.ndarray
    """(runs, cases). A model that is fitted in one way only has one run."""
    runs: Mapping[str, Any] = {}
    """Columns that tell the runs apart in a table of predictions, such as `seed` or `parcel`."""


@dataclass(frozen=True, kw_only=True)
class Job(Generic[Data, Settings]):
    """One design and the data to run it on. A learning curve, say, adds jobs to the main one."""

    name: str
    design: Design
    settings: Settings
    training: Inputs[Data]
    tests: Mapping[str, Inputs[Data]] = field(default_factory=dict)
    """The test cohorts, by name."""
    store: Store
    device: str

    def key(self, *things: Any) -> str:
        """Name a task of this job."""
        return self.store.key(self.name, *things)

    @property
    def training_set(self) -> TrainingSet[Data]:
        """The people to train on for the test cohorts."""
        return TrainingSet(self.training, self.design.labels, self.design.learners)

    @property
    def cohorts_read_together(self) -> list[list[Data]]:
        """The training data by themselves, and then with each test cohort's."""
        training = self.training.data
        return [[training], *([training, test.data] for test in self.tests.values())]

    def by_seed(self, values: np.ndarray) -> Scores:
        """Label (seeds, cases) scores with their seeds, if the study reports by seed."""
        if self.design.by_seed:
            return Scores(values, {"seed": self.design.seeds})
        return Scores(values)


@dataclass(frozen=True, kw_only=True)
class Application(Generic[Data]):
    """A finished study, and new people to apply its models to."""

    study: Study
    options: PredictOptions
    target: Target
    kept: TrainingSet[Data] | None
    """The training data, if this kind of study keeps them."""
    new: Inputs[Data]
    store: Store
    device: str
    _scores: dict[str, Scores | None] = field(default_factory=dict)

    @property
    def training_set(self) -> TrainingSet[Data]:
        """The training data, for the models of a kind of study that keeps them."""
        assert self.kept is not None
        return self.kept

    def scores_of(self, model: "Model[Data, Any]") -> Scores | None:
        """Apply a model, unless that has been done already."""
        if model.name not in self._scores:
            self._scores[model.name] = model.predict(self)
        return self._scores[model.name]


class Features(ABC, Generic[Data]):
    """What a model sees of each person."""

    def tasks(self, cohorts: Sequence[Data], store: Store) -> list[Task]:
        """Plan whatever must be computed before `blocks` can be read for these cohorts."""
        return []

    @abstractmethod
    def blocks(self, cohorts: Sequence[Data], store: Store) -> Iterator[np.ndarray]:
        """Yield (cases, features) arrays that, side by side, hold all the features.

        The rows are the first cohort's cases, then the next one's. NaN is a missing value.
        """


class Model(ABC, Generic[Data, Settings]):
    """Something that scores people, and has a row in `models.tsv`."""

    title: str
    """What a report calls it."""
    in_learning_curve = False
    """Whether `--learning-curve` trains it on fewer people too."""
    needs_nested_scores = False
    """Whether it needs the main model's scores of each fit's own training people."""

    def __init__(self, name: str) -> None:
        self.name = name

    def applies_to(self, design: Design) -> bool:
        """Whether the model means anything under this design."""
        return True

    def preparation(self, cohorts: Sequence[Data], store: Store) -> list[Task]:
        """Plan what must be done before its `tasks` start, or before it predicts."""
        return []

    def tasks(self, job: Job[Data, Settings]) -> list[Task]:
        """Plan its long work, which workers share and which a stopped study resumes."""
        return []

    @abstractmethod
    def held_out_scores(self, job: Job[Data, Settings]) -> Scores:
        """Score the design's `scored` cases, each by a fit that never saw it. Tasks are done."""

    @abstractmethod
    def test_scores(self, job: Job[Data, Settings], cohort: str) -> Scores:
        """Score the cases of the test cohort of that name. Tasks are done."""

    def hyperparameters(self, job: Job[Data, Settings]) -> dict[str, float]:
        """Return further columns for its row in `models.tsv`."""
        return {}

    def recorded_settings(self, job: Job[Data, Settings]) -> dict[str, Any]:
        """Return what `neurotrait.json` says of it: its kind, and the values it chooses among."""
        return {}

    def save(self, job: Job[Data, Settings], draft: Draft) -> None:
        """Add whatever `predict` will need to the study's folder."""
        return None

    def predict(self, application: Application[Data]) -> Scores | None:
        """Score new people, or return None if the study keeps too little for that."""
        return None


def load_models(table: Mapping[str, str], names: Iterable[str]) -> list[Model[Any, Any]]:
    """Make the named models from a table that gives each name's `module:Class`."""
    return [resolve_name(table[name])(name) for name in names]


def stored_hyperparameters(study: Study, model: str) -> pd.Series:
    """Return a model's row of `models.tsv`, which holds its `hyperparameters`."""
    return study.table("models").set_index("model").loc[model]


def array_name_of(test_cohort: str) -> str:
    """Name the array in which a task keeps a test cohort's scores. Any folder's name will do."""
    return f"test-{digest(test_cohort)}"
