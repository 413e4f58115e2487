"""Whether grey-matter volume explains a map: parcel by parcel, and in a matched sample."""

import math

import numpy as np
import pandas as pd

from neurotrait.cohorts.overlap import Subset
from neurotrait.errors import InputError
from neurotrait.execution.workers import Workers
from neurotrait.fmri.features.parcels import UsableParcels
from neurotrait.fmri.interpreting.grey_matter import read_volumes
from neurotrait.fmri.interpreting.reliability import Resampler
from neurotrait.fmri.interpreting.stability import compare_with_differences
from neurotrait.fmri.models.fitting import FmriSettings
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.fmri.summary import MatchedComparison, VolumeTests
from neurotrait.notes import Notes
from neurotrait.options import Table
from neurotrait.stats import streams
from neurotrait.stats.comparisons import below_the_rest, false_discovery, welch
from neurotrait.stats.confounding import PERMUTATIONS
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Study
from neurotrait.study.design.permutations import fixed_labellings
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import Store
from neurotrait.study.people.sample import Sample
from neurotrait.tables.ids import ID

_OPTIONS_THAT_MUST_AGREE = (
    *("target", "positive", "adjust", "groups", "blocks", "within"),
    *("folds", "C", "gamma", "parcels"),
)


def relate_to_volumes(
    draft: Draft, study: Study, parcels: pd.DataFrame, source: Table, notes: Notes
) -> VolumeTests:
    """Relate each parcel's volume to its accuracy, and to who is classified rightly."""
    sample = Sample.of_study(study)
    volumes = read_volumes(source, sample.table, parcels, notes)
    is_right = _rightly_classified(study, sample, parcels)
    table = _results_of(parcels, sample.target.measure).assign(
        difference=sample.target.effect(sample.labels, volumes),
        **compare_right_with_wrong(volumes, is_right),
    )
    draft.table("volume_parcels", table)

    has_volumes = table["difference"].notna().to_numpy()
    table = table[has_volumes]
    draft.table("volume_correlations", _correlations(study, sample, table, volumes[:, has_volumes]))
    return VolumeTests(
        n_permutations=PERMUTATIONS,
        n_tested=int(table["p"].count()),
        n_uncorrected=int((table["p"] < ALPHA).sum()),
        n_fdr=int((table["p_fdr"] < ALPHA).sum()),
    )


def compare_right_with_wrong(volumes: np.ndarray, is_right: np.ndarray) -> dict[str, np.ndarray]:
    """Return each parcel's `t`, `p` and `p_fdr` between the people classified rightly and wrongly.

    Both arrays are (people, parcels). `is_right` is 1 or 0, or NaN for someone who was not scored.
    """
    of_right = np.where(is_right == 1, volumes, np.nan)
    of_wrong = np.where(is_right == 0, volumes, np.nan)
    t, _, p = welch(of_right, of_wrong)
    return {"t": t, "p": p, "p_fdr": false_discovery(p)}


def _results_of(parcels: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the columns of the study's own results that the added tables repeat."""
    return parcels[["parcel", "name", measure, "p_fwe"]]


def _rightly_classified(study: Study, sample: Sample, parcels: pd.DataFrame) -> np.ndarray:
    """Return (people, parcels): 1 or 0, or NaN for someone who only trained."""
    held_out = study.predictions.dropna(subset="fold")
    held_out["is_right"] = (held_out["truth"] == held_out["predicted"]).astype(float)
    by_person = held_out.pivot(index=ID, columns="parcel", values="is_right")
    return by_person.reindex(index=sample.table[ID], columns=parcels["parcel"]).to_numpy()


def _correlations(
    study: Study, sample: Sample, parcels: pd.DataFrame, volumes: np.ndarray
) -> pd.DataFrame:
    """Correlate accuracy with the classes' difference in volume, in three sets of parcels."""
    measure = sample.target.measure
    seed = study.manifest["options"]["seed"]
    labellings = fixed_labellings(sample, PERMUTATIONS, seed, Notes())
    usable = UsableParcels.of(Subset(study, sample.table))
    connectivity = usable.connections.mean_correlations(usable.rows_of(parcels["parcel"]))
    subsets = {
        "all": parcels,
        "significant": parcels[parcels["p_fwe"] <= ALPHA],
        "top 10%": parcels.nlargest(math.ceil(len(parcels) / 10), measure, keep="all"),
    }
    rows = []
    for name, subset in subsets.items():
        places = parcels.index.get_indexer(subset.index)
        accuracies = subset[measure].to_numpy()
        signed = np.nan_to_num(sample.target.effects(labellings, volumes[:, places])).T
        for kind, differences in (("signed", signed), ("absolute", np.abs(signed))):
            r, p = compare_with_differences(
                accuracies, differences, connectivity[np.ix_(places, places)]
            )
            rows.append((name, kind, len(subset), r, p))
    return pd.DataFrame(rows, columns=["parcels", "difference", "n", "r", "p"])


def compare_with_subsamples(
    draft: Draft,
    study: Study,
    parcels: pd.DataFrame,
    matched: Study,
    pool: Study,
    n_subsamples: int,
    workers: Workers,
) -> MatchedComparison:
    """Compare a matched sample's map with those of random subsamples of the same class sizes."""
    _check_comparable(study, matched, "--matched")
    _check_comparable(study, pool, "--pool")
    _check_drawn_from(matched, pool)
    matched_sample = Sample.of_study(matched)
    measure = matched_sample.target.measure
    sizes = [len(rows) for rows in _classes_by_side(matched_sample)]
    subsamples = _subsample_accuracies(draft, study, pool, parcels, sizes, n_subsamples, workers)

    by_label = matched.parcels.set_index("parcel")[measure]
    in_matched = by_label[parcels["parcel"]].to_numpy()
    p_lower = np.array(list(map(below_the_rest, in_matched, subsamples.T)))
    table = _results_of(parcels, measure).assign(
        matched=in_matched,
        subsample_mean=subsamples.mean(0),
        subsample_sd=subsamples.std(0, ddof=1),
        p_lower=p_lower,
        p_lower_fdr=false_discovery(p_lower),
    )
    draft.table("subsamples", table)

    # Parcels at chance only add noise to the comparison.
    is_significant = (parcels["p_fwe"] <= ALPHA).to_numpy()
    averaged = is_significant if is_significant.any() else np.ones(len(parcels), bool)
    subsample_means = subsamples[:, averaged].mean(1)
    return MatchedComparison(
        name=matched.name,
        pool=pool.name,
        n_participants=sum(sizes),
        over="significant" if is_significant.any() else "all",
        full=float(parcels[measure][averaged].mean()),
        balanced_accuracy=float(in_matched[averaged].mean()),
        subsamples=subsample_means.tolist(),
        p=below_the_rest(in_matched[averaged].mean(), subsample_means),
        n_lower=int((table["p_lower_fdr"] < ALPHA).sum()),
    )


def _classes_by_side(sample: Sample) -> list[np.ndarray]:
    """Return the rows of each class, apart for each side of a `split` column if there is one.

    Accuracy depends on how many people train, so a subsample keeps the size of each side too.
    """
    sides = [~sample.set_aside, sample.set_aside] if sample.split else [~sample.set_aside]
    classes = sample.target.named_strata(sample.labels).values()
    return [np.flatnonzero(members & side) for members in classes for side in sides]


def _subsample_accuracies(
    draft: Draft,
    study: Study,
    pool: Study,
    parcels: pd.DataFrame,
    sizes: list[int],
    n_subsamples: int,
    workers: Workers,
) -> np.ndarray:
    """Cross-validate the parcels in subsamples of the pool: (subsamples, parcels).

    `sizes` says how many to draw from each of the pool's `_classes_by_side`.
    """
    options = study.manifest["options"]
    sample = Sample.of_study(pool)
    usable = UsableParcels.of(Subset(pool, sample.table))
    rows = usable.rows_of(parcels["parcel"]).tolist()
    settings = FmriSettings(
        options["C"], options["gamma"], dict(zip(rows, parcels["parcel"], strict=True))
    )
    scheme = Scheme(n_folds=options["folds"], seed=options["seed"], tuned=settings.is_tuned)
    store = Store(draft.parts, draft.key(pool.manifest["fingerprint"], sizes))
    resampler = Resampler(sample, usable.connections, scheme, settings, store, workers.device)

    jobs = []
    for number in range(n_subsamples):
        rng = streams.SUBSAMPLES.generator(scheme.seed, number)
        drawn = [
            rng.permutation(members)[:size]
            for members, size in zip(_classes_by_side(sample), sizes, strict=True)
        ]
        jobs.append(resampler.job(f"subsample {number}", np.sort(np.concatenate(drawn)), rng))
    tasks = [task for job in jobs for task in PARCELS.tasks(job)]
    workers.run([tasks], draft.parts, title="Analysing subsamples", shorter=["fewer --subsamples"])
    draft.spare_parts = [task.key for task in tasks]
    return np.array([PARCELS.accuracies(job)[:, 0] for job in jobs])


def _check_comparable(study: Study, other: Study, option: str) -> None:
    for name in _OPTIONS_THAT_MUST_AGREE:
        value, other_value = study.manifest["options"][name], other.manifest["options"][name]
        if value != other_value:
            raise InputError(
                f"{option} {other.path} has {name} {other_value}, but this study {value}."
            )
    if study.summary["cross_validated"] != other.summary["cross_validated"]:
        raise InputError(
            f"{option} {other.path} and this study must both be cross-validated, or both follow a "
            "split column."
        )
    if not study.table("models/parcels").equals(other.table("models/parcels")):
        raise InputError(f"{option} {other.path} has other usable parcels than this study.")


def _check_drawn_from(matched: Study, pool: Study) -> None:
    """Refuse a pool of other people, whose subsamples would differ by those people's luck."""
    matched_ids, pool_ids = matched.people[ID], pool.people[ID]
    if not matched_ids.isin(pool_ids).all() or len(matched_ids) == len(pool_ids):
        raise InputError(
            f"The {len(matched_ids)} people of {matched.name} must be a part of the "
            f"{len(pool_ids)} of {pool.name}. Give --pool a study of everyone from whom they were "
            "matched."
        )
