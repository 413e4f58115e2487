"""Each arm's rows of `flow.tsv`, from its cohort and its sample."""

import pandas as pd

from neurotrait.cohorts.disclosure import excluded_to_pass_on, reasons_to_show
from neurotrait.cohorts.flow import Step, count_steps, steps_of_choosing, steps_of_preparing
from neurotrait.storage.folders import Cohort
from neurotrait.study.people.arms import Arms, Role
from neurotrait.study.people.sample import Sample
from neurotrait.tables.codes import value_key, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import COHORT, ID_IN_COHORT

_REMOVED = "deleted from the cohort's participants table"


def flow_of_arms(arms: Arms) -> pd.DataFrame:
    """Return a study's flow table. What `prepare` lost of a cohort is counted once."""
    tables = []
    for arm in arms:
        steps = [_steps_of_sample(arm.sample, arm.sample.exclusions())]
        if arm.role == Role.TRAINING or not arm.cohort.path.samefile(arms.training.cohort.path):
            steps.insert(0, _steps_of_cohort(arm.cohort))
        tables.append(count_steps(pd.concat(steps), arm.name, arm.role))
    return pd.concat(tables)


def flow_of_sample(name: str, sample: Sample, exclusions: pd.DataFrame) -> pd.DataFrame:
    """Return the flow table of people who come from no cohort, as those of an audit do."""
    return count_steps(_steps_of_sample(sample, exclusions), name, Role.TRAINING)


def _steps_of_cohort(cohort: Cohort) -> pd.DataFrame:
    lost, people = excluded_to_pass_on(cohort), cohort.people
    prepared = set(cohort.manifest["ids"])
    removed = pd.DataFrame(
        {"step": Step.PEOPLE_LOST, "reason": _REMOVED}, list(prepared.difference(people[ID]))
    )
    if cohort.is_pool:  # two members may use one id for different people
        members = cohort.excluded["reason"].str.replace(r": .*", "", regex=True)
        lost[ID] = members + "/" + lost[ID]
        prepared = set(people[COHORT] + "/" + people.get(ID_IN_COHORT, people[ID]))
    return pd.concat([steps_of_preparing(lost, prepared), removed])


def _steps_of_sample(sample: Sample, exclusions: pd.DataFrame) -> pd.DataFrame:
    exclusions = exclusions.assign(reason=reasons_to_show(exclusions["reason"]))
    ids = sample.table[ID]
    steps = steps_of_choosing(exclusions, ids, test_set=ids[sample.set_aside])
    return steps.assign(**{"class": steps[ID].map(_class_of_each(sample))})


def _class_of_each(sample: Sample) -> dict[str, str]:
    """Give each id its class, if it has just one. Only an analysed person's chosen rows count."""
    column = sample.target.column
    gone = sample.everyone[~sample.everyone[ID].isin(sample.table[ID])]
    rows = pd.concat([sample.table[[ID, column]], gone[[ID, column]]], ignore_index=True)
    names = {value_key(name, column): name for name in sample.target.named_strata(sample.labels)}
    classes = rows.assign(**{column: value_keys(rows[column]).map(names)}).dropna()
    classes = classes.drop_duplicates().drop_duplicates(ID, keep=False)
    return dict(zip(classes[ID], classes[column], strict=True))
