"""Putting the first screen together."""

from neurotrait.errors import counted
from neurotrait.reporting.checks.fairness import fairness_sentences
from neurotrait.reporting.verdict import variables
from neurotrait.reporting.verdict.next_step import next_step
from neurotrait.reporting.verdict.records import FirstScreen, Item, Judged
from neurotrait.reporting.words import NOTICEABLE, capitalised, joined
from neurotrait.stats.subgroups import GAP
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.suite import CONFOUNDS_ONLY
from neurotrait.study.summary import Obstacle, Verdict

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

    add("Result", [*main.effect.sentences, *_score_over_everyone(main)])
    add("Why", variables.why_confounded(main))
    add("Controlled", [*_controls(main), *variables.what_was_checked(main)])
    add("Caution", [*main.summary.caveats, *variables.cautions(main), *_of_other_models(main)])
    add("Question", variables.question(main))
    add("Subgroups", fairness_sentences(main.study, main.summary))
    for test in tests:
        add(f"Test in {test.name}", _of_test_cohort(test), test.cohort.verdict)
        add(f"Caution in {test.name}", _cautions_in_test_cohort(test))
    add("Next", [next_step(main, tests)])

    is_audit = main.study.kind == Kind.AUDIT
    headline = _audit_headline(main) if is_audit else _study_headline(main)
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
    if cohort.verdict == Verdict.CONFOUNDED:
        confounds = _confounds(judged)
        return f"These predictions beat chance, but {confounds} could account for all of that."
    unequal = [by for by, verdict in checks.fairness.items() if verdict == GAP] if checks else []
    if unequal:
        return f"These predictions beat chance, but their accuracy differs by {joined(unequal)}."
    if not cohort.nuisance:
        return "These predictions beat chance, but no confound could be checked."
    return "These predictions beat chance, and no nuisance variable accounts for that."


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
        Verdict.DETECTED: "It transfers to {}." if was_detected else "It was detected in {}.",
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
        *_score_over_everyone(judged),
        *variables.why_confounded(judged),
    ]


def _cautions_in_test_cohort(judged: Judged) -> list[str]:
    sentences = [*_of_other_models(judged), *variables.question(judged)]
    if judged.cohort.verdict == Verdict.DETECTED or judged.cohort.inseparable:
        return [*variables.cautions(judged), *sentences]
    return sentences


def _score_over_everyone(judged: Judged) -> list[str]:
    """Give the score that ignores the sites, if a reader who computed it would be puzzled."""
    checks = judged.summary.checks
    if not (checks and judged.cohort.scored_within):
        return []
    model = judged.models.loc[checks.main_model]
    if not abs(model["pooled"] - model[judged.target.measure]) >= NOTICEABLE:
        return []
    blocks = joined(judged.cohort.scored_within)
    return [f"Ignoring {blocks} would give {model['pooled']:.1%}, which is misleading here."]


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
        sentences.append(f"The features were standardised within each {joined(standardised)}.")
    if summary.groups:
        sentences.append(f"People with the same {summary.groups} were kept together.")
    if summary.n_near_copies:
        people = counted(summary.n_near_copies, "person")
        sentences.append(f"People whose data are near copies ({people}) were kept together.")
    return sentences or ["The design controls for no site, family or covariate."]


def _of_other_models(judged: Judged) -> list[str]:
    """Say where another model's result changes how the main one should be read."""
    checks, models = judged.summary.checks, judged.models
    if checks is None:
        return []
    sentences = _one_class_models(judged)
    measure, chance = judged.target.measure, judged.target.chance
    above_chance = models[(models["ci_low"] > chance) & ~models["one_class"].astype(bool)]
    main_score = models.at[checks.main_model, measure]
    if CONFOUNDS_ONLY in above_chance.index and judged.cohort.verdict == Verdict.DETECTED:
        score = models.at[CONFOUNDS_ONLY, measure]
        if score >= main_score:
            sentences.append(
                f"The nuisance variables alone, without brain data, reach {score:.1%}."
            )
    tests = variables.noteworthy(judged)
    explained = list(tests["model"][tests["explains_all"].astype(bool)])
    others = above_chance.drop([CONFOUNDS_ONLY, checks.main_model, *explained], errors="ignore")
    is_open = judged.cohort.verdict in (Verdict.NOT_DETECTED, Verdict.INCONCLUSIVE)
    if len(others) and is_open and not judged.cohort.inseparable:
        name = others[measure].idxmax()
        best = others.loc[name]
        sentences.append(
            f"Another model, “{judged.summary.model_titles[name]}”, does reach "
            f"{best[measure]:.1%} (95% interval {best['ci_low']:.1%} to {best['ci_high']:.1%}). "
            "It is the best of several models, so it does not decide the verdict."
        )
    return sentences


def _one_class_models(judged: Judged) -> list[str]:
    checks, models = judged.summary.checks, judged.models
    if checks is None:
        return []
    names = models.index[models["one_class"].astype(bool)]
    others = names.drop([CONFOUNDS_ONLY, checks.main_model], errors="ignore")
    if others.empty or judged.cohort.inconclusive_because:
        return []
    titles = joined(f"“{judged.summary.model_titles[name]}”" for name in others)
    return [f"{titles} gave nearly everyone one class, so that result is inconclusive."]
