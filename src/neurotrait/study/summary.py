"""A study's `summary.json`, as typed records.

The file is one flat object. It is written from several small records, and each kind of study
reads it back as one class that inherits from them all.
"""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from neurotrait.cohorts.origins import Coding
from neurotrait.errors import InputError
from neurotrait.storage.folders import Study

_Summary = TypeVar("_Summary")


class Verdict(StrEnum):
    """What a study, a test cohort or an audit shows."""

    DETECTED = "detected"
    """The model beats its null, and no nuisance variable could account for all of that."""
    CONFOUNDED = "confounded"
    """It beats chance, but a nuisance variable could account for all of that."""
    NOT_DETECTED = "not_detected"
    """It does not beat its null."""
    INCONCLUSIVE = "inconclusive"
    """The run cannot tell."""


class Obstacle(StrEnum):
    """Why a run cannot tell."""

    ONE_CLASS = "one_class"
    """The model gives nearly everyone the same class."""
    NOT_LEARNED = "not_learned"
    """The network did not learn its own training people."""
    TOO_FEW_PERMUTATIONS = "too_few_permutations"
    TOO_FEW_PEOPLE = "too_few_people"
    """Even perfect predictions would not be significant."""
    NOT_CHECKED = "not_checked"
    """The folder holds no test of the nuisance variables that a verdict needs."""


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    """The verdict on the main model in one cohort, and the variables behind it."""

    verdict: Verdict
    confounded_by: list[str]
    """The nuisance variables that could account for the whole result."""
    only_together: bool
    """Whether none of those could do so by itself."""
    to_review: list[str]
    """Other columns that could account for it, and that may be a part of the trait."""
    inseparable: list[str]
    """The nuisance variables that tell everyone's label, whatever the verdict."""
    inconclusive_because: Obstacle | None
    nuisance: dict[str, str]
    """Every nuisance variable that varies, and its kind, such as `age`, `measured` or `named`."""
    ignored: list[str]
    """The columns that `--ignore` exempted."""


@dataclass(frozen=True, kw_only=True)
class SampleSummary:
    """Who was analysed in one cohort, and which columns played a part."""

    n_participants: int
    classes: dict[str, int]
    """The number of people in each class, the positive one first."""
    target: str
    positive: str
    negative: str
    adjust: dict[str, str]
    """Each adjusted column, and whether it is a `number` or a `category`."""
    groups: str | None
    blocks: str | None
    within: dict[str, str]
    """Further columns within which labels were permuted, by role: harmonise, leave_out, pool."""
    by_default: list[str]
    """Which of the roles `blocks` and `groups` went to a column that the user did not name."""
    scored_within: list[str]
    """The columns within whose values every score was computed."""
    n_compared: int | None
    """How many scored people share a block with the other class, and so count in those scores."""
    standardised_within: list[str]
    """The columns within which features were standardised, as the classes' mix differs."""
    n_near_copies: int
    """How many people were kept together with another, because their data are so alike."""
    measured: list[str]
    """The columns that hold what `prepare` measured."""
    where: list[str] | None
    """The conditions that chose the people. None if they were not recorded."""
    sites: dict[str, int]
    """The number of people at each site, if the table has such a column."""
    sites_set_aside: dict[str, int]
    """The same for the test set that a `split` column marks."""


@dataclass(frozen=True, kw_only=True)
class AgainstChance:
    """One score with its 95% interval over people, tested without refitting."""

    balanced_accuracy: float
    ci_low: float
    ci_high: float
    p: float | None
    """None if the study made no such test."""
    permuted_mean: float | None
    """The mean score under permuted labels, which is the level of chance in this sample."""
    n_tested: int


@dataclass(frozen=True, kw_only=True)
class ChecksSummary:
    """What the checks for confounds and for gaps between subgroups looked at."""

    main_model: str
    controlled: list[str]
    """The columns that were adjusted for, or permuted within."""
    within: list[str]
    """The columns that were permuted within."""
    baseline_columns: list[str]
    """The columns of the model that has confounds alone."""
    margin: float
    fairness: dict[str, str]
    """The verdict for each `--by` column."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How a study's or an audit's models were scored."""

    cross_validated: bool
    """False if the scored people trained no model, as with a `split` column."""
    model_titles: dict[str, str]
    """What a page calls each model in the tables."""
    checks: ChecksSummary | None
    """None if the checks were not run. The caveats then say why."""
    caveats: list[str] = field(default_factory=list)
    """Warnings that stand under the answer, before the checks' verdicts."""


@dataclass(frozen=True, kw_only=True)
class CheckedSummary(SampleSummary, Evaluation, Conclusion):
    """What a study and an audit both record of their people and their checks."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The cohort that a study was made from. No whole path is kept."""

    cohort: str
    sources: dict[str, str]
    """Where its ids come from: see `cohorts.origins.sources_of`."""
    codings: dict[str, Coding]
    cohort_folder: str | None
    """The way to it from the study's folder, if the two are near each other."""
    cohort_fingerprint: str | None
    """None if the study did not record its cohort. It then kept every column itself."""
    cohort_summary: dict[str, Any]
    """Its own summary, without ids, file names or paths."""


@dataclass(frozen=True, kw_only=True)
class TestCohortSummary(SampleSummary, Conclusion):
    """What is recorded of a test cohort beside its scores."""

    __test__ = False  # pytest would take it for a class of tests

    name: str
    cohort_summary: dict[str, Any] | None
    """None if it is the training cohort itself, or if the study kept no copy."""


@dataclass(frozen=True, kw_only=True)
class StudySummary(CheckedSummary, Origin):
    """What an fMRI study and an EEG study both record."""

    balanced_accuracy: float
    permuted_mean: float | None
    """None if the labels were not permuted."""
    n_folds: int
    notes: list[str]


def read_summary(study: Study, summary_type: type[_Summary]) -> _Summary:
    """Return a study's summary as a typed record, which need not hold all of its fields."""
    try:
        return msgspec.convert(study.summary, summary_type)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{study.path / 'summary.json'} is damaged ({error}). Write it again with --overwrite."
        ) from None


def merged(*records: Any) -> dict[str, Any]:
    """Return the fields of several records as one object for JSON."""
    fields: dict[str, Any] = {}
    for record in records:
        fields |= asdict(record)
    return fields
