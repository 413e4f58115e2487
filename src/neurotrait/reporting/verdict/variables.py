"""Sentences about nuisance variables: which explain a result, and which the scores depend on."""

from collections.abc import Iterable

import pandas as pd

from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.words import capitalised, class_name, joined, trait_name
from neurotrait.stats.permutations import ALPHA
from neurotrait.study.checks.columns import MEASURED, TREND
from neurotrait.study.checks.explanations import TOGETHER
from neurotrait.study.summary import Verdict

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
    "repaired": "the share that artifact removal repaired",
    "flat_channels": "which channels are flat",
    "bad_channels": "which channels are bad",
    "n_bad_channels": "the number of bad channels",
}
# A dependence that cannot have raised the score is on the first screen only if it is this clear.
_CLEAR_P = 0.01
_CLEAR_R2 = 0.05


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
    sentences = []
    if cohort.only_together:
        sentences += [_differs(judged, name) for name in cohort.confounded_by]
        return [
            *sentences,
            "No single one accounts for the result. Among people who are alike in all of them, the "
            "scores no longer tell the classes apart.",
        ]
    inseparable = [name for name in cohort.confounded_by if name in cohort.inseparable]
    if inseparable:
        sentences.append(_tells_the_class(judged, inseparable))
    for name in cohort.confounded_by:
        if name not in inseparable:
            sentences.append(
                f"{_differs(judged, name)} Among people who are alike in it, the scores no longer "
                "tell the classes apart significantly."
            )
    return sentences


def what_was_checked(judged: Judged) -> list[str]:
    """Name the nuisance variables that the study tested, but did not control."""
    cohort = judged.cohort
    controlled = [*cohort.scored_within, *cohort.adjust]
    others = [name for name in cohort.nuisance if name not in [*controlled, *cohort.confounded_by]]
    measured = [name for name in others if cohort.nuisance[name] == MEASURED]
    names = [named(judged, [name]) for name in others if name not in measured]
    if len(measured) > 2:
        names.append(f"any of {len(measured)} measures of the data's quality")
    else:
        names += [named(judged, [name]) for name in measured]

    sentences = []
    if names and cohort.verdict == Verdict.DETECTED:
        sentences.append(f"The result cannot be wholly explained by {joined(names, 'or')}.")
    elif not cohort.nuisance and cohort.verdict == Verdict.DETECTED:
        sentences.append(
            "No confound could be checked, as the table has no column of age, sex, site or motion "
            "that varies."
        )
    if cohort.ignored:
        sentences.append(f"At your request, {joined(cohort.ignored)} went unchecked.")
    return sentences


def cautions(judged: Judged) -> list[str]:
    """Say what else the tests found in any model, apart from what the verdict says."""
    cohort = judged.cohort
    sentences = []
    inseparable = [name for name in cohort.inseparable if name not in cohort.confounded_by]
    if inseparable:
        sentences.append(_tells_the_class(judged, inseparable))
    for variable, rows in noteworthy(judged).groupby("confound", sort=False):
        sentences.append(_dependence(judged, variable, rows))
    return sentences


def noteworthy(judged: Judged) -> pd.DataFrame:
    """Return the tests of nuisance variables that a reader must see, beside the verdict's own."""
    cohort, tests = judged.cohort, judged.confounds
    if tests.empty:
        return tests
    columns = tests["confound"].str.removesuffix(TREND)
    said = [*cohort.confounded_by, *cohort.inseparable, *cohort.scored_within]
    is_nuisance = columns.isin(list(cohort.nuisance)) | tests["p_target"].isna()
    is_clear = (tests["p_partial_fwe"] <= _CLEAR_P) & (tests["r2_partial"] >= _CLEAR_R2)
    could_matter = (tests["p_target"] <= ALPHA) | is_clear
    is_found = tests["explains_all"] | (tests["leans"] & could_matter)
    is_the_verdict = tests["confound"] == TOGETHER.join(cohort.confounded_by)
    return tests[is_found & is_nuisance & ~columns.isin(said) & ~is_the_verdict]


def question(judged: Judged) -> list[str]:
    """Ask about the other columns that could account for the result."""
    columns = judged.cohort.to_review
    if not columns:
        return []
    subject = f"Is {columns[0]}" if len(columns) == 1 else f"Are {joined(columns)}"
    return [
        f"{subject} a part of the trait, as a symptom score is? "
        f"{'It' if len(columns) == 1 else 'Each'} could account for the whole result, and the "
        f"verdict assumes so. If not, give --confound {columns[0]}."
    ]


def _dependence(judged: Judged, variable: str, rows: pd.DataFrame) -> str:
    """Say which models depend on one variable, and what that does to their results."""
    name = named(judged, variable.split(TOGETHER))
    explained = _models(judged, rows[rows["explains_all"]])
    if rows["p_target"].isna().all():
        return f"Together, {name} could account for the whole result of {explained}."

    r2 = rows["r2_partial"].fillna(rows["r2"]).max()
    strength = f"which explains {'' if len(rows) == 1 else 'up to '}{r2:.0%} of their variance"
    opening = f"The scores of {_models(judged, rows)} depend on {name}, {strength}."
    if rows["p_target"].iloc[0] > ALPHA:
        return f"{opening} It does not differ clearly between the classes."
    means = class_means(judged, variable)
    differs = f"It differs between the classes{f', averaging {means}' if means else ''}"
    if rows["explains_all"].all():
        whose = "that model's" if len(rows) == 1 else "each one's"
        return f"{opening} {differs}, and could account for {whose} whole result."
    if explained:
        return f"{opening} {differs}, and could account for the whole result of {explained}."
    return f"{opening} {differs}, so it may have raised the accuracy."


def _models(judged: Judged, rows: pd.DataFrame) -> str:
    titles = [f"“{judged.summary.model_titles[model]}”" for model in rows["model"]]
    n_models = judged.confounds["model"].nunique()
    if len(titles) == n_models:
        return "every model" if n_models > 1 else "the model"
    return joined(titles)


def _differs(judged: Judged, variable: str) -> str:
    means = class_means(judged, variable)
    opening = f"The classes differ in {named(judged, [variable])}"
    return f"{opening}, which averages {means}." if means else f"{opening}."


def _tells_the_class(judged: Judged, variables: list[str]) -> str:
    return capitalised(
        f"knowing {named(judged, variables, 'or')} is enough to tell each person's class, so its "
        f"effect and that of {trait_name(judged.summary)} cannot be told apart."
    )


def _rounded(value: float) -> str:
    """Round to three significant digits, but never to an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
