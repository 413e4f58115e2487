"""Sentences about nuisance variables: which explain a result, and which the scores depend on."""

from collections.abc import Iterable

import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.verdict.removal import option
from neurotrait.reporting.words import capitalised, class_name, joined
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.columns import MEASURED, TREND
from neurotrait.study.checks.explanations import TOGETHER
from neurotrait.study.summary import Verdict
from neurotrait.tables.numbers import AS_NUMBER, is_amount

_MEANING_OF_KIND = {
    "mean_fd": "head motion",
    "motion": "head motion",
    "head size": "head size",
    "date": "the date of recording",
}
_MEANING_OF_MEASURE = {
    "dead_parcels": "the number of dead parcels",
    "coverage": "the scan's coverage",
    "n_volumes": "the number of usable volumes",
    "source_rate": "the sampling rate",
    "mains_power": "mains noise",
    "amplitude": "the signal's amplitude",
    "seconds": "the recording's length",
    "repaired": "the share of the recording with artifacts",
    "flat_channels": "which channels are flat",
    "bad_channels": "which channels are bad",
    "n_bad_channels": "the number of bad channels",
}
# A dependence that cannot have raised the score is on the first screen only if it is this clear.
_CLEAR_P = 0.01
_CLEAR_R2 = 0.05
_MOTION = {"mean_fd", "motion"}
_MOSTLY_KNOWN = 0.5
_MOST_MEASURES_NAMED = 2


def meaning_of(judged: Judged, variable: str) -> str | None:
    """Say what a variable is, unless its name says so already."""
    column = variable.removesuffix(TREND)
    kind = judged.cohort.nuisance.get(column)
    if kind == MEASURED:
        return _MEANING_OF_MEASURE.get(column.removesuffix("_measured"))
    return _MEANING_OF_KIND.get(kind or "")


def named(judged: Judged, variables: Iterable[str], last: str = "and") -> str:
    """Name some variables within a sentence, as in 'age and head motion (mean_fd)'."""
    names = []
    for column in dict.fromkeys(variable.removesuffix(TREND) for variable in variables):
        meaning = meaning_of(judged, column)
        names.append(f"{meaning} ({column})" if meaning else column)
    return joined(names, last)


def columns_in(listed: str, separator: str, columns: Iterable[str]) -> list[str]:
    """Find which columns a cell lists. Splitting it would break a name that holds the separator."""
    padded = f"{separator}{listed.replace(TREND, '')}{separator}"
    return [name for name in columns if f"{separator}{name}{separator}" in padded]


def class_means(judged: Judged, variable: str) -> str | None:
    """State a number's mean in each class, as in '0.21 for autism and 0.15 for control'."""
    rows = judged.means[judged.means["confound"] == variable]
    if len(rows) < len(judged.cohort.classes):
        return None
    return joined(
        f"{_rounded(mean)} for {class_name(judged.summary, name)}"
        for name, mean in zip(rows["class"], rows["mean"], strict=True)
    )


def why_confounded(judged: Judged) -> list[str]:
    """Give the evidence for the verdict `confounded`."""
    cohort = judged.cohort
    if cohort.only_together:
        return [
            *(_differs(judged, name) for name in cohort.confounded_by),
            "No single one accounts for the result. Among people who are alike in all of them, the "
            "scores no longer tell the classes apart significantly.",
        ]
    inseparable = [name for name in cohort.confounded_by if name in cohort.inseparable]
    if inseparable:  # whatever else confounds the result adds nothing, and is in the table
        return [_tells_the_class(judged, inseparable)]
    if not cohort.confounded_by:
        return []
    alike_in = "any one of these" if len(cohort.confounded_by) > 1 else cohort.confounded_by[0]
    return [
        *(_differs(judged, name) for name in cohort.confounded_by),
        f"Among people who are alike in {alike_in}, the scores no longer tell the classes apart "
        "significantly.",
    ]


def what_was_checked(judged: Judged) -> list[str]:
    """Name the nuisance variables that a detected result outlasted, and those that were exempt."""
    cohort = judged.cohort
    sentences = _outlasted(judged) if cohort.verdict == Verdict.DETECTED else []
    needs_motion = judged.study.kind == Kind.FMRI_STUDY and cohort.verdict == Verdict.DETECTED
    if (
        needs_motion
        and cohort.nuisance
        and not cohort.ignored
        and _MOTION.isdisjoint(cohort.nuisance.values())
    ):
        sentences.append("Head motion could not be checked, for lack of a usable measure.")
    if cohort.ignored:
        sentences.append(f"At your request, {joined(cohort.ignored)} went unchecked.")
    return sentences


def _outlasted(judged: Judged) -> list[str]:
    cohort = judged.cohort
    if not cohort.nuisance:
        other = " other" if cohort.scored_within or cohort.ignored else ""
        return [
            f"No{other} confound could be checked, as the table has no{other} column of age, sex, "
            "site or motion that varies."
        ]
    controlled = [*cohort.scored_within, *cohort.adjust]
    tested = [name for name in cohort.nuisance if name not in controlled]
    n_known = judged.confounds.groupby("column")["n"].max()
    rare = [name for name in tested if n_known[name] < _MOSTLY_KNOWN * judged.effect.n_scored]
    tested = [name for name in tested if name not in rare]

    measured = [name for name in tested if cohort.nuisance[name] == MEASURED]
    if len(measured) > _MOST_MEASURES_NAMED:
        names = [named(judged, [name]) for name in tested if name not in measured]
        names.append(f"any of {len(measured)} measures of the data's quality")
    else:
        names = [named(judged, [name]) for name in tested]
    sentences = (
        [f"The result cannot be wholly explained by {joined(names, 'or')}."] if names else []
    )
    for name in rare:
        people = counted(int(n_known[name]), "person")
        sentences.append(f"Only {people} could be checked for {named(judged, [name])}.")
    return sentences


def cautions(judged: Judged) -> list[str]:
    """Say what else the tests found in any model, apart from what the verdict says."""
    cohort = judged.cohort
    sentences = []
    inseparable = [name for name in cohort.inseparable if name not in cohort.confounded_by]
    if inseparable:
        sentences.append(_tells_the_class(judged, inseparable))
    tests = judged.confounds
    for column in noteworthy(judged)["column"].unique():
        rows = tests[(tests["column"] == column) & (tests["leans"] | tests["explains_all"])]
        # A date has tests by day and as a trend. Each model's graver one is enough.
        gravest_first = rows.sort_values("explains_all", ascending=False, kind="stable")
        sentences.append(_dependence(judged, gravest_first.drop_duplicates("model").sort_index()))
    return sentences


def noteworthy(judged: Judged) -> pd.DataFrame:
    """Return the tests that a reader must see beside the verdict's own, the gravest first."""
    cohort, tests = judged.cohort, judged.confounds
    is_nuisance = tests["column"].isin(list(cohort.nuisance)) | tests["is_joint"]
    is_clear = (tests["p_partial_fwe"] <= _CLEAR_P) & (tests["r2_partial"] >= _CLEAR_R2)
    could_matter = (tests["p_target"] <= ALPHA) | is_clear
    is_found = tests["explains_all"] | (tests["leans"] & could_matter)
    is_said = tests["column"].isin(
        [*cohort.confounded_by, *cohort.inseparable, *cohort.scored_within]
    )
    if cohort.only_together:
        is_said |= tests["is_joint"]
    found = tests[is_nuisance & is_found & ~is_said]
    gravity = found.assign(is_uneven=found["p_target"] <= ALPHA)
    order = gravity.sort_values(["explains_all", "is_uneven", "r2_partial"], ascending=False).index
    return found.loc[order]


def question(judged: Judged) -> list[str]:
    """Ask about the other columns that could account for the result."""
    columns = judged.cohort.to_review
    if not columns:
        return []
    if len(columns) == 1:
        sentences = [
            f"The column {columns[0]} could account for the whole result. Does it measure the "
            "trait itself, as a symptom score does? The verdict assumes that it does."
        ]
    else:
        sentences = [
            f"The columns {joined(columns)} could each account for the whole result. Do they "
            "measure the trait itself, as symptom scores do? The verdict assumes that they do."
        ]
    column = columns[0]
    if judged.test and column not in set(judged.study.table("associations")["column"]):
        return sentences  # --confound takes only columns of the training cohort
    could_be_codes = column in set(judged.means["confound"]) and not is_amount(column)
    advice = option("--confound", column + AS_NUMBER if could_be_codes else column)
    if len(columns) == 1:
        return [*sentences, f"If it is a confound instead, give {advice}."]
    return [*sentences, f"If one is a confound instead, name it, as in {advice}."]


def _dependence(judged: Judged, rows: pd.DataFrame) -> str:
    """Say which models depend on one variable, and what that does to their results."""
    first = rows.iloc[0]
    explained, leaning = rows[rows["explains_all"]], rows[rows["leans"]]
    whole_result = f"could account for the whole result{_of_models(judged, explained)}"
    if first["is_joint"]:
        columns = columns_in(first["confound"], TOGETHER, judged.cohort.nuisance)
        return f"Together, {named(judged, columns)} {whole_result}."

    name = named(judged, [first["column"]])
    if leaning.empty:
        return f"{_differs(judged, first['column'])} That {whole_result}."
    share = f"{'up to ' if len(leaning) > 1 else ''}{leaning['r2_partial'].max():.0%}"
    opening = (
        f"The scores{_of_models(judged, leaning)} depend on {name}, which explains {share} of "
        "their variance within a class."
    )
    if rows["p_target"].min() > ALPHA:
        return f"{opening} The classes do not differ clearly in it."
    if explained.empty and first["column"] in judged.cohort.adjust:
        # Regressing out what goes with the trait leaves a dependence of the opposite sign.
        return (
            f"{opening} Adjusting for a variable that differs between the classes can cause that."
        )
    means = class_means(judged, first["column"])
    differs = f"The classes differ in it{f' (it averages {means})' if means else ''}"
    if explained.empty:
        return f"{opening} {differs}, so it may have raised the accuracy."
    return f"{opening} {differs}, and it {whole_result}."


def _of_models(judged: Judged, rows: pd.DataFrame) -> str:
    """Say whose scores some tests are about, unless there is only one model."""
    n_models = judged.confounds["model"].nunique()
    if n_models == 1:
        return ""
    if len(rows) == n_models:
        return " of every model"
    return f" of {judged.titles(rows['model'])}"


def _differs(judged: Judged, variable: str) -> str:
    name, means = named(judged, [variable]), class_means(judged, variable)
    if means:
        return f"The classes differ in {name}, which averages {means}."
    return f"The mix of the classes varies with {name}."


def _tells_the_class(judged: Judged, variables: list[str]) -> str:
    blocks = joined(name for name in judged.cohort.scored_within if name not in variables)
    return capitalised(
        f"{f'within each {blocks}, ' if blocks else ''}knowing {named(judged, variables, 'or')} is "
        "enough to tell each person's class, so its effect cannot be told apart from the trait's."
    )


def _rounded(value: float) -> str:
    """Round to three significant digits, but never to an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
