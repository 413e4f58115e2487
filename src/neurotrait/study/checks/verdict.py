"""The verdict: from the main model's own test, and from the tests of the nuisance variables."""

from collections.abc import Iterable, Mapping, Sequence

from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.study.checks.columns import TREND
from neurotrait.study.checks.comparison import Claim
from neurotrait.study.checks.explanations import Explanations
from neurotrait.study.summary import Conclusion, Obstacle, Verdict


def conclude(
    claim: Claim,
    explanations: Explanations,
    *,
    main_model: str,
    nuisance: Mapping[str, str],
    controlled: Sequence[str],
    inseparable: Sequence[str],
    ignored: Sequence[str],
) -> Conclusion:
    """Decide on the main model, given the tests of the confounds.

    `nuisance` has each nuisance column's kind. The `inseparable` ones are those that could not be
    controlled.
    """
    tests = explanations.table
    is_of_parcels = (tests["model"] == SIGNIFICANT).any()
    rows = tests[tests["model"] == (SIGNIFICANT if is_of_parcels else main_model)]
    is_joint = rows["p_target"].isna()
    alone = _columns(rows["confound"][rows["explains_all"].astype(bool) & ~is_joint])
    telling = _columns(rows["confound"][rows["inseparable"].astype(bool)])
    inseparable = list(dict.fromkeys([*inseparable, *filter(nuisance.get, telling)]))

    if claim.beats_null:
        confounded_by = [name for name in nuisance if name in [*alone, *inseparable]]
    else:  # it may yet beat chance, by means of what its null allows for
        confounded_by = [name for name in controlled if name in alone]
    jointly = rows["confound"][rows["explains_all"].astype(bool) & is_joint]
    only_together = claim.beats_null and not confounded_by and not jointly.empty
    if only_together:
        confounded_by = _columns(explanations.suspects)

    verdict = _verdict(claim, is_explained=bool(confounded_by))
    is_open = verdict == Verdict.INCONCLUSIVE
    has_result = claim.beats_null and not is_open
    return Conclusion(
        verdict=verdict,
        confounded_by=[] if is_open else confounded_by,
        only_together=only_together and not is_open,
        to_review=[name for name in alone if name not in nuisance] if has_result else [],
        inseparable=inseparable,
        inconclusive_because=claim.obstacle if is_open else None,
        nuisance=dict(nuisance),
        ignored=list(ignored),
    )


def _verdict(claim: Claim, *, is_explained: bool) -> Verdict:
    # A model that beats chance by means of a confound has learned something, and had people enough.
    is_overcome = is_explained and claim.obstacle in (Obstacle.NOT_LEARNED, Obstacle.TOO_FEW_PEOPLE)
    if claim.obstacle and not is_overcome:
        return Verdict.INCONCLUSIVE
    if is_explained:
        return Verdict.CONFOUNDED
    return Verdict.DETECTED if claim.beats_null else Verdict.NOT_DETECTED


def _columns(variables: Iterable[str]) -> list[str]:
    """Name the columns behind some variables. A date gives two: its days, and its trend."""
    return list(dict.fromkeys(name.removesuffix(TREND) for name in variables))
