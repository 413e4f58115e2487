"""A study's folder: recognising the same study again, and the files that say who was in it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.cohorts.disclosure import excluded_to_pass_on, summary_to_pass_on
from neurotrait.cohorts.origins import codings_of, sources_of
from neurotrait.storage import upgrade
from neurotrait.storage.draft import Draft, ReportWriter, write_folder
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.kinds import Kind
from neurotrait.storage.manifest import MANIFEST, has_all_files, read_manifest
from neurotrait.study.checks.columns import usual_confounds
from neurotrait.study.checks.suite import Checks
from neurotrait.study.people.arms import Arm, Arms, Role
from neurotrait.study.people.flow import flow_of_arms
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import Origin
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import age_of, motion_of
from neurotrait.tables.numbers import column_of

_STAGE_OF_ROLE = {Role.TRAINING: "study", Role.TEST: "test"}
_CONTROLS = (
    *("blocks", "groups", "by_default"),
    *("scored_within", "standardised_within", "n_near_copies"),
)


def write_study(
    out: Path,
    kind: Kind,
    arms: Arms,
    options: dict[str, Any],
    work: Callable[[Draft], None],
    add_report: ReportWriter,
    *,
    device: str,
    overwrite: bool,
    checks: Sequence[Checks] = (),
) -> Study:
    """Have `work` fill a study's folder and publish it, unless the folder holds this very study.

    The manifest records `options` beside those that chose the arms. `checks` are each arm's.
    """
    options = _sample_options(arms) | options
    if not overwrite and (out / MANIFEST).is_file():
        stored = read_manifest(out)
        whole_tables = [(arm.cohort.manifest["fingerprint"], _users_table(arm)) for arm in arms]
        if upgrade.is_same_study(stored, whole_tables, options):
            if has_all_files(out, stored):
                return Study.open(out)
            overwrite = True  # it has lost a file, and is made again as any other would be

    # Tasks are named by the fingerprint, so only what the models depend on may be in it.
    inputs, described = [], []
    for arm in arms:
        table = arm.sample.table
        inputs.append(
            (arm.cohort.manifest["fingerprint"], table[arm.sample.design_columns].to_csv())
        )
        described.append(table[usual_confounds(arm.sample)].to_csv())
    with write_folder(
        out,
        kind,
        options,
        fingerprint=digest(inputs, options),
        overwrite=overwrite,
        checked=digest(described, [of_arm.fingerprint for of_arm in checks]),
        reads=[arm.cohort for arm in arms],
    ) as draft:
        if overwrite or not draft.finished:
            work(draft)
            _write_people(draft, arms, checks[0].named_columns if checks else [])
            draft.manifest |= {"sites": _sites(arms), "controls": _controls(arms)}
            add_report(draft)
            draft.publish(device=device)
        elif checks:
            _update_associations(draft, checks[0], add_report)
    return Study.open(out)


def origin_of_study(cohort: Cohort, study: Path) -> Origin:
    """Describe the cohort that a study is made from, without any whole path."""
    return Origin(
        cohort=cohort.name,
        sources=sources_of(cohort),
        codings=codings_of(cohort),
        cohort_folder=_way_to(cohort, study),
        cohort_fingerprint=cohort.manifest["fingerprint"],
        cohort_summary=summary_to_pass_on(cohort),
    )


def used_columns(sample: Sample, checked: Sequence[str]) -> pd.DataFrame:
    """Return the part of a sample's table that a study or an audit keeps.

    Names, dates and record numbers stay in the cohort. Age, sex, motion and site are always used.
    """
    used = {*sample.design_columns, *usual_confounds(sample), *map(column_of, checked)}
    return sample.table[[name for name in sample.table if name in used]]


def describe_strata(cohort: str, sample: Sample, role: Role) -> list[dict[str, Any]]:
    """Describe each class's age and motion. Every row carries the test between the classes."""
    people = sample.table.drop_duplicates([ID, sample.target.column])
    strata = sample.target.named_strata(sample.target.labels(people))
    rows = [
        {"cohort": cohort, "role": str(role), "class": name, "n": members.sum()}
        for name, members in strata.items()
    ]
    for name, read in (("age", age_of), ("mean_fd", motion_of)):
        values_by_stratum = [read(people[members]) for members in strata.values()]
        t, p = sample.target.compare_strata([values.to_numpy() for values in values_by_stratum])
        for row, values in zip(rows, values_by_stratum, strict=True):
            row[name] = values.mean()
            row[f"{name}_sd"] = values.std()
            row[f"{name}_min"] = values.min()
            row[f"{name}_max"] = values.max()
            row[f"{name}_n"] = values.count()
            row[f"{name}_t"] = t
            row[f"{name}_p"] = p
    return rows


def controls_of(sample: Sample) -> dict[str, Any]:
    """Say, for a manifest, how one cohort's sites, families and near copies were controlled."""
    described = sample.describe()
    return {name: getattr(described, name) for name in _CONTROLS}


def _sample_options(arms: Arms) -> dict[str, Any]:
    """Return the options that chose the arms, with columns spelt as the table spells them."""
    sample = arms.training.sample
    return {
        **sample.target.recorded(),
        "adjust": dict(sample.adjust),
        "groups": sample.groups,
        "blocks": sample.blocks,
        "within": sample.within,
        "where": list(sample.conditions),
        "test": [arm.name for arm in arms.tests],
        "test_where": {arm.name: list(arm.sample.conditions) for arm in arms.tests},
    }


def _users_table(arm: Arm) -> pd.DataFrame:
    """Return an arm's table without the measures that the study added to it."""
    added = [name for name in arm.sample.measured if name not in arm.cohort.people]
    return arm.sample.table.drop(columns=added)


def _sites(arms: Arms) -> dict[str, Any]:
    """Name the sites whose people trained the models, and those whose people were scored."""
    training = arms.training.sample
    return {
        "trained_on": list(training.count_by_site(~training.set_aside)),
        "held_out": list(training.count_by_site(training.set_aside if training.split else None)),
        "tested_on": {arm.name: list(arm.sample.count_by_site()) for arm in arms.tests},
    }


def _controls(arms: Arms) -> dict[str, Any]:
    tests = {arm.name: controls_of(arm.sample) for arm in arms.tests}
    return controls_of(arms.training.sample) | {"tests": tests}


def _write_people(draft: Draft, arms: Arms, checked: Sequence[str]) -> None:
    """Write the people who were analysed, their description, and everyone who was left out."""
    cohort = arms.training.cohort
    excluded = [excluded_to_pass_on(cohort).assign(stage="prepare", cohort=cohort.name)]
    described = []
    for arm in arms:
        stage = _STAGE_OF_ROLE[arm.role]
        excluded.append(arm.sample.exclusions().assign(stage=stage, cohort=arm.name))
        described += describe_strata(arm.name, arm.sample, arm.role)
    draft.table("excluded", pd.concat(excluded))
    draft.table("flow", flow_of_arms(arms))
    draft.table("samples", pd.DataFrame(described))
    draft.table("participants", used_columns(arms.training.sample, checked))


def _update_associations(draft: Draft, checks: Checks, add_report: ReportWriter) -> None:
    """Bring a finished study up to date with columns that it screened, but made no use of."""
    study = Study.open(draft.path)
    draft.table("associations", checks.associations)
    if draft.file("associations.tsv").read_bytes() == study.file("associations.tsv").read_bytes():
        return
    draft.manifest = study.manifest | {"complete": False}
    draft.adds_to = study
    add_report(draft)
    draft.publish(keep_files=study.manifest["files"])


def _way_to(cohort: Cohort, study: Path) -> str | None:
    """Return the relative path at which `audit` may find the cohort, unless it is a whole path."""
    start, end = study.resolve(), cohort.path.resolve()
    if start.parts[:2] != end.parts[:2]:
        return None
    return Path(os.path.relpath(end, start)).as_posix()
