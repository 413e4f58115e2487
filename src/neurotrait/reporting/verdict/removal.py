"""Which option or command removes the effect of some nuisance variables, as it must be typed."""

import shlex

import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.words import joined
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.columns import is_measure, read_column
from neurotrait.study.people.sample import split_column
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import site_column
from neurotrait.tables.numbers import AS_CATEGORY, AS_NUMBER, is_amount, whole_numbers

_MATCHED = "matched.tsv"


def how_to_remove(main: Judged, tests: list[Judged], columns: list[str]) -> str:
    """Say how to control some columns of the main cohort, in words that follow a colon."""
    people = main.study.people
    dates = [name for name in columns if main.cohort.nuisance[name] == "date"]
    if dates:
        return _remove_date(main, dates[0])
    if main.summary.blocks is None and _site(main) in columns:
        return "leave out --blocks none."

    values = {name: _as_tested(main, name) for name in columns}
    is_in_every_cohort = all(name in test.cohort.nuisance for test in tests for name in columns)
    if main.study.kind == Kind.FMRI_STUDY and is_in_every_cohort:
        advice = f"give {' '.join(_adjusting(people[name], values[name]) for name in columns)}."
    elif len(columns) == 1 and main.summary.blocks is None and not is_measure(values[columns[0]]):
        advice = f"give {option('--blocks', columns[0])}."
    else:  # there can be only one column of blocks
        advice = _matching(main, values)

    is_unknown = pd.DataFrame(values).isna().any(axis=1)
    n_lost = int(is_unknown.groupby(people[ID]).all().sum())
    if n_lost:
        return f"{advice} That leaves out the {counted(n_lost, 'person')} with no value."
    return advice


def option(flag: str, column: str) -> str:
    """Write an option. The column stays one harmless word if it is pasted into a shell."""
    return f"{flag} {shlex.quote(column)}"


def _site(judged: Judged) -> str | None:
    """Name the column that is the blocks by default."""
    not_taken = [judged.summary.target, *judged.cohort.ignored, *judged.cohort.scored_within]
    return site_column(judged.study.people.drop(columns=not_taken, errors="ignore"))


def _remove_date(judged: Judged, column: str) -> str:
    tests = judged.confounds
    by_day = tests[tests["confound"] == column]
    if not (by_day["explains_all"] | by_day["leans"]).any():
        # The scores drift over time. Blocks would compare only the few who share a day.
        return (
            "list the people of a period in which both classes were recorded alike, and give that "
            "table as --participants."
        )
    replaced = f", which then takes the place of {judged.summary.blocks}"
    return f"give {option('--blocks', column)}{replaced if judged.summary.blocks else ''}."


def _as_tested(judged: Judged, column: str) -> pd.Series:
    """Read a column as the checks did: as floats, or as text."""
    as_category = column + AS_CATEGORY in judged.study.manifest["options"]["confound"]
    return read_column(judged.study.people, column, as_category=as_category)


def _adjusting(cells: pd.Series, values: pd.Series) -> str:
    """Write `--adjust`, with the column's kind if its whole numbers could be amounts or codes."""
    column = str(cells.name)
    if len(whole_numbers(cells)) < 3:
        return option("--adjust", column)
    if values.dtype != float:
        return option("--adjust", column + AS_CATEGORY)
    return option("--adjust", column if is_amount(column) else column + AS_NUMBER)


def _matching(judged: Judged, values: dict[str, pd.Series]) -> str:
    """Write the `match` command that balances some columns wherever people are compared."""
    people, summary = judged.study.people, judged.summary
    on = [name for name in values if is_measure(values[name])]
    exact = [*(name for name in values if name not in on), *summary.scored_within]
    split = split_column(people)
    if split and not summary.cross_validated:
        exact.append(split)
    if people.drop_duplicates()[ID].duplicated().any():  # match takes one row for each person
        return (
            f"make a table with one row for each person, match its classes on "
            f"{joined([*on, *exact])} with neurotrait match, and give the matched ids as "
            "--participants."
        )
    words = [
        "neurotrait match FOLDER/participants.tsv",
        option("--target", summary.target),
        *(option("--on", name) for name in on),
        *(option("--exact", name) for name in exact),
        f"--out {_MATCHED}",
    ]
    return (
        f"run `{' '.join(words)}`, where FOLDER holds this report. Then give --participants "
        f"{_MATCHED}."
    )
