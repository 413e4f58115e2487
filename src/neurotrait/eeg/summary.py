"""The summaries of an EEG study and of a search, as typed records."""

from dataclasses import dataclass

from neurotrait.study.summary import (
    AgainstChance,
    Origin,
    SampleSummary,
    StudySummary,
    TestCohortSummary,
)


@dataclass(frozen=True, kw_only=True)
class NetworkSummary(AgainstChance):
    """The network's scores in one cohort, averaged over the seeds."""

    accuracy: float
    sensitivity: float
    specificity: float
    standard_error: float | None
    """Of the balanced accuracy over the seeds, or None if there is only one."""
    sd: float | None


@dataclass(frozen=True, kw_only=True)
class EegFacts:
    """What the network was, and what it was given."""

    n_seeds: int
    n_recordings: int
    channels: list[str]
    bands: dict[str, tuple[float, float]]
    network: str
    validation_share: float
    training_score: float | None
    """The main measure in the networks' own training people, or None if it was not recorded."""
    has_learned: bool | None
    """False if that score is so near to chance that a low held-out score means nothing."""
    network_outputs: list[float] | None = None
    """For a user's own network: what its first fit gives for a fixed input."""


@dataclass(frozen=True, kw_only=True)
class EegTestSummary(TestCohortSummary, NetworkSummary):
    """One test cohort of an EEG study."""


@dataclass(frozen=True, kw_only=True)
class EegSummary(StudySummary, NetworkSummary, EegFacts):
    """The whole summary of an EEG study."""

    tests: list[EegTestSummary]


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """The settings that a search varies."""

    model: str
    learning_rate: float
    weight_decay: float
    dropout: float
    augment: bool


@dataclass(frozen=True, kw_only=True)
class SearchFacts:
    """The best trial of a search, and the people whom it was judged on."""

    balanced_accuracy: float
    best: Tuned
    n_validation: int
    n_untouched: int
    """The people of the test set, whom no trial saw."""
    own_test_set: bool
    """Whether a `split` column chose them."""
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchSummary(SampleSummary, Origin, SearchFacts):
    """The whole summary of a search."""
