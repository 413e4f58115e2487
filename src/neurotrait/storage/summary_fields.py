"""The fields that a cohort's summary must have, so that a damaged one is found as it is read.

A cohort's summary is used as a plain dictionary, and so is the copy of it that a study holds. The
rest of a study's summary is checked by `study.summary.read_summary`.
"""

from typing import Any, NotRequired, TypedDict

from neurotrait.storage.kinds import Kind


class _Cohort(TypedDict):
    n_participants: int
    n_excluded: int
    notes: list[str]


class _Pool(TypedDict):
    members: dict[str, Any]
    sources: dict[str, str]
    codings: dict[str, dict[str, list[str]]]


class _FmriCohort(_Cohort):
    n_parcels: int


class _FmriPreparation(TypedDict):
    data_credit: str | None
    pipeline: str
    space: str | None
    parcel_summary: str | None
    confounds: list[str]
    band: tuple[float, float] | None
    drop_volumes: int
    censor: float | None
    max_fd: float | None


class _EegCohort(_Cohort):
    n_recordings: int
    rate: int
    channels: list[str]
    crop: tuple[float, float]
    window: float
    asr_cutoff: float | None
    band: tuple[float, float] | None
    interpolate: bool


class _EegPreparation(TypedDict):
    data_credit: str | None
    corpus: str


class _TestCohort(TypedDict):
    cohort_summary: dict[str, Any] | None


class _Study(TypedDict):
    cohort_summary: dict[str, Any]
    tests: NotRequired[list[_TestCohort]]


def check_summary(summary: Any, kind: str) -> None:
    """Raise ValueError if a folder's summary, or its copy of a cohort's, lacks a field."""
    match kind:
        case Kind.FMRI_COHORT:
            _check_cohort(summary, _FmriCohort, _FmriPreparation)
        case Kind.EEG_COHORT:
            _check_cohort(summary, _EegCohort, _EegPreparation)
        case Kind.FMRI_STUDY:
            _check_study(summary, Kind.FMRI_COHORT)
        case Kind.EEG_STUDY | Kind.EEG_SEARCH:
            _check_study(summary, Kind.EEG_COHORT)


def _check_study(summary: Any, cohort_kind: Kind) -> None:
    _check(summary, _Study)
    check_summary(summary["cohort_summary"], cohort_kind)
    for test in summary.get("tests", []):
        if test["cohort_summary"] is not None:
            check_summary(test["cohort_summary"], cohort_kind)


def _check_cohort(summary: Any, fields: type, preparation: type) -> None:
    """A pool has no `preparation` of its own: each of its members has one."""
    _check(summary, fields)
    if "members" not in summary:
        _check(summary, preparation)
        return
    _check(summary, _Pool)
    for member in summary["members"].values():
        _check_cohort(member, fields, preparation)


def _check(summary: Any, fields: type) -> None:
    import msgspec  # `--help` imports this module

    try:
        msgspec.convert(summary, fields)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
