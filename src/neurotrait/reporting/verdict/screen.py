"""Putting the first screen together."""

import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.checks.fairness import fairness_sentences
from neurotrait.reporting.verdict import variables
from neurotrait.reporting.verdict.next_step import next_step
from neurotrait.reporting.verdict.records import FirstScreen, Item, Judged
from neurotrait.reporting.words import NOTICEABLE, capitalised, interval, joined
from neurotrait.stats.subgroups import GAP
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.suite import CONFOUNDS_ONLY
from neurotrait.study.summary import Obstacle, Verdict

_NEARLY_ALL = 0.9
_BECAUSE = {
    Obstacle.ONE_CLASS: "nearly everyone was given the same class",
    Obstacle.NOT_LEARNED: "the network did not learn even its own training people",
    Obstacle.TOO_FEW_PERMUTATIONS: "a test needs at least 19 permutations",
    Obstacle.TOO_FEW_PEOPLE: "too few people can be compared for any result to be significant",
    Obstacle.NOT_CHECKED: "an earlier version, which made fewer checks, wrote this folder",
}


def first_screen(cohorts: list[Judged]) -> FirstScreen:
    """Give the verdict, its evidence, what was controlled, and the one thing to do next."""
    main, *tests = cohorts
    items: list[Item] = []

    def add(label: str, sentences: list[str], verdict: Verdict | None = None) -> None:
        if sentences:
            items.append(Item(label, " ".join(sentences), verdict))

    add("Result", [*main.effect.sentences, *_people_compared(main), *_score_over_everyone(main)])
    add("Why", variables.why_confounded(main))
    add("Controlled", [*_controls(main), *variables.what_was_checked(main)])
    add("Caution", [*main.summary.caveats, *variables.cautions(main), *_of_other_models(main)])
    add("Question", variables.question(main))
    add("Subgroups", fairness_sentences(main.study, main.summary))
    for test in tests:
        add(f"Test in {test.name}", _of_test_cohort(test), test.cohort.verdict)
        add(f"Caution in {test.name}", _cautions_in_test_cohort(test))
    add("Next", [next_step(main, tests)])

    headline = _audit_headline(main) if main.is_audit else _study_headline(main)
    return FirstScreen(main.cohort.verdict, " ".join([headline, *_transfer(main, tests)]), items)


def _study_headline(judged: Judged) -> str:
    cohort, trait = judged.cohort, judged.target.in_words()
    confounds = _confounds(judged)
    if cohort.inconclusive_because:
        return f"{trait} cannot be judged, because {_BECAUSE[cohort.inconclusive_because]}."
    if cohort.verdict == Verdict.DETECTED:
        return f"{trait} is detectable {judged.effect.where}."
    if cohort.verdict == Verdict.NOT_DETECTED:
        return f"{trait} was not detected {judged.effect.where}."
    if _is_inseparable(judged):
        return f"{trait} cannot be separated from {confounds} in this sample."
    return f"{trait} can be predicted, but {confounds} could account for all of that."


def _audit_headline(judged: Judged) -> str:
    cohort, checks = judged.cohort, judged.summary.checks
    if cohort.inconclusive_because:
        reason = _BECAUSE[cohort.inconclusive_because]
        return f"These predictions cannot be judged, because {reason}."
    if cohort.verdict == Verdict.NOT_DETECTED:
        return "These predictions were not shown to beat chance."
    confounds = _confounds(judged)
    if _is_inseparable(judged):
        return f"These predictions beat chance, but the trait cannot be separated from {confounds}."
    if cohort.verdict == Verdict.CONFOUNDED:
        return f"These predictions beat chance, but {confounds} could account for all of that."
    unequal = [by for by, verdict in checks.fairness.items() if verdict == GAP] if checks else []
    if unequal:
        return f"These predictions beat chance, but their accuracy differs by {joined(unequal)}."
    if not (cohort.nuisance or cohort.scored_within):
        return "These predictions beat chance, but no confound could be checked."
    return "These predictions beat chance, and no nuisance variable accounts for all of that."


def _confounds(judged: Judged) -> str:
    """Name what confounds a result. If some of it is inseparable, the rest adds nothing."""
    cohort = judged.cohort
    if cohort.only_together:
        return f"{variables.named(judged, cohort.confounded_by)} together"
    names = [name for name in cohort.confounded_by if name in cohort.inseparable]
    return variables.named(judged, names or cohort.confounded_by, "or")


def _is_inseparable(judged: Judged) -> bool:
    return not set(judged.cohort.confounded_by).isdisjoint(judged.cohort.inseparable)


def _transfer(main: Judged, tests: list[Judged]) -> list[str]:
    """Add the test cohorts' verdicts to the headline, so that it is never quoted without them."""
    was_detected = main.cohort.verdict == Verdict.DETECTED
    failed = "No transfer to {} was detected."
    if main.study.kind == Kind.FMRI_STUDY:  # a model of the whole brain may yet transfer
        failed = "No parcel was shown to transfer to {}."
    wording = {
        Verdict.NOT_DETECTED: failed,
        Verdict.CONFOUNDED: "Its transfer to {} is confounded.",
        Verdict.INCONCLUSIVE: "Its transfer to {} is inconclusive.",
        Verdict.DETECTED: "It transfers to {}." if was_detected else "A test in {} detected it.",
    }
    sentences = []
    for verdict, sentence in wording.items():
        names = [test.name for test in tests if test.cohort.verdict == verdict]
        if names and (was_detected or verdict == Verdict.DETECTED):
            sentences.append(sentence.format(joined(names)))
    return sentences


def _of_test_cohort(judged: Judged) -> list[str]:
    cohort = judged.cohort
    reason = cohort.inconclusive_because
    return [
        *([f"{capitalised(_BECAUSE[reason])}."] if reason else []),
        *judged.effect.sentences,
        *_people_compared(judged),
        *_score_over_everyone(judged),
        *variables.why_confounded(judged),
    ]


def _cautions_in_test_cohort(judged: Judged) -> list[str]:
    sentences = [*_of_other_models(judged), *variables.question(judged)]
    if judged.cohort.verdict == Verdict.DETECTED or judged.cohort.inseparable:
        return [*variables.cautions(judged), *sentences]
    return sentences


def _people_compared(judged: Judged) -> list[str]:
    """Say so if many of the people are at sites with one class, and so count for nothing."""
    n_compared = judged.cohort.n_compared
    if n_compared is None or n_compared >= _NEARLY_ALL * judged.effect.n_scored:
        return []
    blocks = joined(judged.cohort.scored_within)
    return [
        f"Only the {counted(n_compared, 'person')} whose {blocks} has both classes count in it."
    ]


def _score_over_everyone(judged: Judged) -> list[str]:
    """Give the score that ignores the sites, if a reader who computed it would be puzzled."""
    checks = judged.summary.checks
    if not (checks and judged.cohort.scored_within):
        return []
    model = judged.models.loc[checks.main_model]
    within, pooled = model[judged.target.measure], model["pooled"]
    if pd.isna(pooled) or abs(pooled - within) < NOTICEABLE:
        return []
    score = "the parcels' mean" if judged.study.kind == Kind.FMRI_STUDY else "the score"
    return [
        f"If {joined(judged.cohort.scored_within)} were ignored, {score} would be a misleading "
        f"{pooled:.1%} instead of {within:.1%}."
    ]


def _controls(judged: Judged) -> list[str]:
    """Say what the design itself rules out."""
    summary = judged.summary
    sentences = []
    if summary.scored_within:
        sentences.append(f"Only people of the same {joined(summary.scored_within)} were compared.")
    elif summary.checks and summary.checks.within:
        sentences.append(f"Labels were permuted within each {joined(summary.checks.within)}.")
    if "leave_out" in summary.within:
        left_out = summary.within["leave_out"]
        sentences.append(f"Each {left_out} was scored by models that were trained on the others.")
    if summary.adjust:
        sentences.append(f"The features were adjusted for {joined(summary.adjust)}.")
    standardised = [*summary.standardised_within, *filter(None, [summary.within.get("harmonise")])]
    if standardised and judged.study.kind == Kind.FMRI_STUDY:
        only_in_training = summary.standardised_within and judged.study.manifest["options"]["test"]
        whose = "The training cohort's" if only_in_training else "The"
        sentences.append(f"{whose} features were standardised within each {joined(standardised)}.")
    # An audit draws no folds, so it cannot say that relatives were kept on one side of them.
    treated = "were never split between training and testing"
    if judged.is_audit:
        treated = "counted as one observation"
    if summary.groups:
        sentences.append(f"People with the same {summary.groups} {treated}.")
    if summary.n_near_copies:
        people = counted(summary.n_near_copies, "person")
        sentences.append(f"People whose data are near copies ({people}) {treated}.")
    if sentences:
        return sentences
    if judged.is_audit:
        return ["The audit controls for no site or family."]
    return ["The design controls for no site, family or covariate."]


def _of_other_models(judged: Judged) -> list[str]:
    """Say where another model's result changes how the main one should be read."""
    checks, cohort = judged.summary.checks, judged.cohort
    if checks is None:
        return []
    others = judged.models.drop([CONFOUNDS_ONLY, checks.main_model], errors="ignore")
    sentences = []
    one_class = others.index[others["one_class"]]
    if len(one_class) and not cohort.inconclusive_because:
        whose = "its result is" if len(one_class) == 1 else "their results are"
        sentences.append(
            f"{judged.titles(one_class)} gave nearly everyone one class, so {whose} inconclusive."
        )
    if cohort.verdict == Verdict.DETECTED:
        sentences += _rivalled_by_confounds(judged, checks.main_model)
    elif cohort.verdict != Verdict.CONFOUNDED and not cohort.inseparable:
        sentences += _better_model(judged, others)
    return sentences


def _rivalled_by_confounds(judged: Judged, main_model: str) -> list[str]:
    """Say so if the nuisance variables predict the trait as well as the brain data do."""
    if CONFOUNDS_ONLY not in _above_chance(judged, judged.models).index:
        return []
    scores = judged.models[judged.target.measure]
    if scores[CONFOUNDS_ONLY] < scores[main_model]:
        return []
    return [
        f"The nuisance variables alone, without brain data, reach {scores[CONFOUNDS_ONLY]:.1%}."
    ]


def _better_model(judged: Judged, others: pd.DataFrame) -> list[str]:
    """Name the best other model that beats chance, unless a confound could account for that."""
    tests = variables.noteworthy(judged)
    explained = tests["model"][tests["explains_all"]]
    sound = _above_chance(judged, others).drop(explained, errors="ignore")
    if sound.empty:
        return []
    name = sound[judged.target.measure].idxmax()
    best = sound.loc[name]
    return [
        f"Another model, {judged.titles([name])}, does reach {best[judged.target.measure]:.1%}"
        f"{interval(best['ci_low'], best['ci_high'])}. It is not the main model, so it does not "
        "decide the verdict."
    ]


def _above_chance(judged: Judged, models: pd.DataFrame) -> pd.DataFrame:
    return models[(models["ci_low"] > judged.target.chance) & ~models["one_class"]]
