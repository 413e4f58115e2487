"""The summary of an fMRI study, as typed records."""

from dataclasses import dataclass

from neurotrait.study.summary import StudySummary, TestCohortSummary


@dataclass(frozen=True, kw_only=True)
class MapSummary:
    """The parcels' scores in one cohort."""

    balanced_accuracy: float
    """The mean over the parcels."""
    ci_low: float | None
    """The ends of that mean's 95% interval over people. None if it was not recorded."""
    ci_high: float | None
    sd: float | None
    lowest_balanced_accuracy: float
    best_balanced_accuracy: float
    best_parcel: int
    n_parcels: int
    permuted_mean: float | None
    threshold: float | None
    """The score above which a parcel is significant, or None with too few permutations."""
    n_significant: int | None
    n_confounded: int
    """How many of the significant parcels a nuisance variable could account for."""


@dataclass(frozen=True, kw_only=True)
class FmriFacts:
    """How the parcels were classified and ranked."""

    n_features: int
    n_permutations: int
    alpha: float
    top_percent: float
    top_in_all: bool
    """Whether any parcel is among the top ones in every cohort."""


@dataclass(frozen=True, kw_only=True)
class VolumeTests:
    """How many parcels differ in volume between the people classified rightly and wrongly."""

    n_permutations: int | None
    """None if the correlations' p-values took the parcels to be independent."""
    n_tested: int
    n_uncorrected: int
    n_fdr: int


@dataclass(frozen=True, kw_only=True)
class MatchedComparison:
    """A matched sample's accuracy beside that of random subsamples of its size."""

    name: str
    pool: str
    n_participants: int
    over: str
    """The parcels that were averaged: `significant`, or `all` if none is."""
    full: float
    """The full sample's balanced accuracy."""
    balanced_accuracy: float
    subsamples: list[float]
    p: float
    n_lower: int
    """How many parcels score significantly lower in the matched sample."""


@dataclass(frozen=True, kw_only=True)
class Interpretation:
    """What `fmri interpret` added. A part that was not asked for is None."""

    anatomy: str | None = None
    literature: str | None = None
    volumes: VolumeTests | None = None
    matched: MatchedComparison | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TransferredMap(MapSummary):
    """The parcels' scores in a test cohort."""

    n_to_hold: int | None
    """How many of the training cohort's significant parcels it has. None if none was tested."""
    n_held: int | None
    """How many of those are significant in it too."""


@dataclass(frozen=True, kw_only=True)
class FmriTestSummary(TestCohortSummary, TransferredMap):
    """One test cohort of an fMRI study."""


@dataclass(frozen=True, kw_only=True)
class FmriSummary(StudySummary, MapSummary, FmriFacts):
    """The whole summary of an fMRI study."""

    tests: list[FmriTestSummary]
    interpretation: Interpretation = Interpretation()
