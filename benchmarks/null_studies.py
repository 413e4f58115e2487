"""Simulated studies in which the truth is known, run through the product's own code.

A design draws one study and returns its outcomes by name. Nothing here works out a p-value, an
interval or a verdict: each is read from the function that fills the product's tables. The designs
and outcomes marked "not used" show what a plainer method would do.
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pandas as pd
from in_memory import BrainFeatures, ParcelFeatures, UnalteredWindows, empty_store, run_model
from null_samples import (
    N_FEATURES,
    N_SITES,
    POSITIVE_SHARE_OF_SITE,
    alternating,
    confounded,
    draw_labels,
    families,
    noisy_features,
    plain,
    positives_first,
    sample_of,
    sites,
    split_unevenly,
)
from outcomes import Finding, Interval
from scipy import special, stats

from neurotrait.eeg.models.network import NETWORK
from neurotrait.eeg.options import VALIDATION_SHARE, Training
from neurotrait.eeg.results import network_summary
from neurotrait.fmri.interpreting import stability
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.literature import Literature
from neurotrait.fmri.interpreting.networks import network_table
from neurotrait.fmri.interpreting.volume_checks import compare_right_with_wrong
from neurotrait.fmri.models.fitting import FmriSettings
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.fmri.results import map_in_test_cohort, map_in_training
from neurotrait.matching.balance_table import balance_table
from neurotrait.notes import Notes
from neurotrait.options import MARGIN
from neurotrait.stats.comparisons import below_the_rest
from neurotrait.stats.confounding import Variable
from neurotrait.stats.permutations import ALPHA, permute_labels
from neurotrait.stats.subgroups import GAP, NO_GAP, SMALL_GAP, seed_test
from neurotrait.study.checks.comparison import Claim, ModelResult, against_chance, compare_models
from neurotrait.study.checks.confounds import screen
from neurotrait.study.checks.explanations import Explainer
from neurotrait.study.checks.fairness import compare_subgroups
from neurotrait.study.design.permutations import fixed_labellings
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import Scores
from neurotrait.study.people.controls import with_possible_blocks

_N_FOLDS = 10
_N_FIXED_PERMUTATIONS = 199
_CHECKS_SEED = 0


def _significant(p, is_true=False):
    """Return the finding that is made if a p-value, or any of several, is significant."""
    return Finding(np.min(p) <= ALPHA, is_true)


def _interval(row, column="balanced_accuracy", prefix=""):
    """Read a score and its interval from a row of one of the product's tables."""
    return Interval(row[column], row[f"{prefix}ci_low"], row[f"{prefix}ci_high"])


def _draw_seed(rng):
    return rng.integers(2**32)


def _in_test_set(sample, scores):
    """Put (runs, people) scores beside the labels of people who trained no model."""
    return sample.target.held_out(sample.as_scored(cross_validated=False), scores)


# fMRI and EEG studies


def _map_parcels(sample, features, rng, n_permutations=0, tuned=False, permute_freely=False):
    """Fit the parcels' SVMs to (parcels, people, features), and return their `ParcelMap`."""
    n_parcels, _, n_features = features.shape
    parcels = {row: row for row in range(n_parcels)}
    if tuned:
        settings = FmriSettings([1, 4, 16], np.array([1 / 16, 1 / 4, 1]) / n_features, parcels)
    else:
        settings = FmriSettings([1], [1 / n_features], parcels)
    seed = _draw_seed(rng)
    scheme = Scheme(n_folds=_N_FOLDS, seed=seed, n_permutations=n_permutations, tuned=tuned)
    design = plan_design(sample, scheme, Notes())
    if permute_freely:
        one_block = np.zeros(len(sample.table), int)
        labellings = permute_labels(sample.labels, sample.units, one_block, n_permutations, rng)
        design = replace(design, labellings=labellings, blocks=one_block)
    job, held_out = run_model(PARCELS, sample, ParcelFeatures(features), design, settings)
    return map_in_training(job, held_out)


def fmri_null(rng, simulate, tuned=False, permute_freely=False):
    """The permutation test. `permute_freely` moves labels as if nothing had been adjusted for."""
    sample, features = simulate(rng)
    n_permutations = 39 if tuned else 99
    parcel_map = _map_parcels(sample, features, rng, n_permutations, tuned, permute_freely)
    return {"p_fwe": _significant(parcel_map.p_fwe)}


def fmri_null_in_full(rng, simulate):
    """Every p-value and interval in the tables of parcels and of networks."""
    sample, features = simulate(rng)
    parcel_map = _map_parcels(sample, features, rng, n_permutations=99)
    parcels = parcel_map.table(sample.target)

    def by_network(networks):
        held_out, accuracies = parcel_map.held_out, parcel_map.accuracies
        return network_table(
            np.array(networks), sample.target, held_out, accuracies, parcels["p_fwe"]
        )

    return {
        "p_fwe": _significant(parcels["p_fwe"]),
        "p_uncorrected": _significant(parcels["p_uncorrected"].iloc[0]),
        "networks' p_fwe": _significant(by_network(["a", "a", "b"])["p_fwe"]),
        "a parcel's interval": _interval(parcels.iloc[0]),
        "a network's interval": _interval(by_network(["a", "a", "a"]).iloc[0]),
    }


def fmri_planted(rng, simulate, effect):
    """The classes differ by `effect` in every feature of the first parcel."""
    sample, features = simulate(rng)
    features[0] += effect * sample.labels[:, None]
    parcel_map = _map_parcels(sample, features, rng, n_permutations=99)
    planted = parcel_map.table(sample.target).iloc[0]
    outcomes = {"p_fwe": _significant(planted["p_fwe"], is_true=True)}
    # A test set's interval is for the one model that was fitted, not for the mean of all studies.
    if not sample.split:
        outcomes["a parcel's interval"] = _interval(planted)
    return outcomes


def eeg(rng, effect=0.0, recordings_each=1):
    """Train ShallowNet itself, with two seeds and three folds. Each person has a fingerprint."""
    n_people, n_channels, n_samples = 40, 3, 600
    sample = positives_first(n_people)
    fingerprints = 0.3 * rng.standard_normal((n_people, n_channels, 1))
    gains = np.exp(fingerprints + effect * (sample.labels[:, None, None] - 0.5))
    person = np.arange(n_people).repeat(recordings_each)
    noise = rng.standard_normal((len(person), n_channels, n_samples))
    # At this scale batch norm starts near its goal, so that a few steps are enough to learn.
    signals = np.float32(4 * gains[person] * noise)
    windows = UnalteredWindows(person, np.arange(len(person)), n_channels, n_samples, signals)

    settings = Training(epochs=3, batch_size=32, learning_rate=0.001)
    scores_by_seed = []
    for seed in (_draw_seed(rng), _draw_seed(rng)):
        scheme = Scheme(n_folds=3, seed=seed, n_seeds=1, validation_share=VALIDATION_SHARE)
        design = plan_design(sample, scheme, Notes())
        _, held_out = run_model(NETWORK, sample, windows, design, settings)
        scores_by_seed.append(held_out.scores)
    held_out = sample.target.held_out(design.people, np.vstack(scores_by_seed))
    summary, _ = network_summary(held_out, sample, _CHECKS_SEED, Notes())
    return {"p": _significant(summary.p, effect > 0), "interval": _interval(asdict(summary))}


# Checks of held-out predictions


def _compare_two_subgroups(sample, held_out, is_in_first):
    levels = pd.Series(np.where(is_in_first, "first", "second"))
    is_scored = np.ones(len(levels), bool)
    return compare_subgroups(levels, sample, is_scored, held_out, MARGIN, by_seed=False)


def scores(
    rng, n_people=100, positive_share=0.5, effect=0.0, n_features=N_FEATURES, separate=False
):
    """Every score and gap, for two models and two subgroups that are truly alike.

    The models are cross-validated SVMs, or with `separate` fixed rules applied to a test set.
    """
    sample = positives_first(n_people, positive_share)
    features = rng.standard_normal((2, n_people, n_features)) + effect * sample.labels[:, None]
    if separate:
        both_models = _in_test_set(sample, features.mean(2) - effect / 2)
    else:
        both_models = _map_parcels(sample, features, rng).held_out
    held_out = both_models.of_runs([0])
    results = [
        ModelResult("model", "", held_out),
        ModelResult("other", "", both_models.of_runs([1])),
    ]
    model = compare_models(results, "other", sample).iloc[0]
    tables = _compare_two_subgroups(sample, held_out, np.arange(n_people) % 3 == 0)
    subgroup, gaps = tables.subgroups.iloc[0], tables.subgroup_gaps.iloc[0]

    score_intervals = [_interval(model), _interval(subgroup)]
    gap_intervals = [_interval(gaps, "gap")]
    for measure in ("sensitivity", "specificity", "auc"):
        score_intervals.append(_interval(subgroup, measure, f"{measure}_"))
        gap_intervals.append(_interval(gaps, f"{measure}_gap", f"{measure}_"))
    outcomes = {
        "intervals of a score": score_intervals,
        "intervals of a gap": gap_intervals,
        "interval of a paired difference": _interval(model, "difference", "difference_"),
        "gap found": Finding(tables.verdict == GAP),
    }
    if not effect:
        tested, _ = against_chance(held_out, sample, _CHECKS_SEED, Notes())
        outcomes["p of held-out scores"] = _significant(tested.p)
    return outcomes


def within_sites(rng, effect=0.0, separate=False):
    """The score within sites that differ in their class shares and in their features."""
    sample, features = sites(rng, blocks="site")
    features += effect * sample.labels[:, None]
    if separate:
        held_out = _in_test_set(sample, features[:1].mean(2) - effect / 2)
    else:
        sample = with_possible_blocks(sample, is_training=True)
        held_out = _map_parcels(sample, features[:1], rng).held_out
    tested, _ = against_chance(held_out, sample, _CHECKS_SEED, Notes())
    outcomes = {"interval": _interval(asdict(tested))}
    if not effect:
        outcomes["p of held-out scores"] = _significant(tested.p)
    return outcomes


def subgroups(rng, n_people, gap):
    """Two halves of a separate test set, whose recalls differ by `gap`."""
    sample = alternating(n_people)
    is_in_first = np.arange(n_people) < n_people / 2
    is_right = rng.random(n_people) < np.where(is_in_first, 0.85 - gap, 0.85)
    is_called_positive = np.where(is_right, sample.labels, ~sample.labels)
    held_out = _in_test_set(sample, np.where(is_called_positive, 1, -1)[None])
    verdict = _compare_two_subgroups(sample, held_out, is_in_first).subgroup_gaps.at[0, "verdict"]
    if gap > MARGIN:
        return {"gap found": Finding(verdict == GAP, is_true=True)}
    return {"equivalence": Finding(verdict in (NO_GAP, SMALL_GAP), is_true=gap < MARGIN)}


def _test_confounds(variables, sample, models, left_out):
    """Return `confounds.tsv`. `left_out` is each person's fold, if a column sets it."""
    explainer = Explainer(
        models=models,
        claim=Claim(beats_null=False),
        variables=variables,
        nuisance=list(variables),
        blocks=[],
        adjusted=[],
        target=sample.target,
        left_out=left_out,
        seed=_CHECKS_SEED,
    )
    return explainer.explain().table


def _test_confound(confound, sample, held_out, left_out):
    return _test_confounds({"confound": confound}, sample, {"model": held_out}, left_out).iloc[0]


def confound(rng, is_number, of_target, of_confound):
    """The features hold some of the target, and some of a confound that is associated with it."""
    n_people = 150
    cause = rng.standard_normal(n_people)
    if is_number:
        values = np.exp(cause)
    else:
        values = np.digitize(cause, [-0.7, 0, 0.7]).astype(float)
        cause = values - 1.5
    sample = sample_of(draw_labels(special.expit(1.5 * cause), rng))
    causes = np.column_stack([of_target * sample.labels, of_confound * np.tanh(cause)])
    held_out = _map_parcels(sample, noisy_features(causes, rng, n_parcels=1), rng).held_out
    row = _test_confound(Variable(values, is_number), sample, held_out, np.zeros(n_people, int))
    return {
        "p_partial": _significant(row["p_partial"], is_true=of_confound > 0),
        "p_full": _significant(row["p_full"], is_true=of_target > 0),
    }


def sites_left_out(rng):
    """Sites differ in class shares and in age, but the features are noise."""
    n_people = 160
    site = np.arange(n_people) % N_SITES
    labels = draw_labels(POSITIVE_SHARE_OF_SITE[site], rng)
    age = site + rng.standard_normal(n_people)
    sample = sample_of(labels, {"site": site}, leave_out="site")
    held_out = _map_parcels(sample, rng.standard_normal((1, n_people, N_FEATURES)), rng).held_out
    row = _test_confound(Variable(age, is_number=True), sample, held_out, site)
    tested, _ = against_chance(held_out, sample, _CHECKS_SEED, Notes())
    return {
        "p_partial": _significant(row["p_partial"]),
        "p_full": _significant(row["p_full"]),
        "p of held-out scores": _significant(tested.p),
        "interval": _interval(asdict(tested)),
    }


def many_tests(rng):
    """Three models and six variables, of which none depends on another within a class."""
    sample = alternating(120)
    shared = rng.standard_normal(120) + sample.labels
    models = {
        f"model {index}": _in_test_set(sample, (shared + rng.standard_normal(120))[None])
        for index in range(3)
    }
    values = rng.standard_normal((6, 120)) + np.outer([0, 0, 0, 1, 1, 1], sample.labels)
    variables = {
        f"variable {index}": Variable(np.exp(row) if index % 2 else row.round(), bool(index % 2))
        for index, row in enumerate(values)
    }
    table = _test_confounds(variables, sample, models, np.zeros(120, int))
    return {
        "p_partial_fwe": _significant(table["p_partial_fwe"]),
        "p_target": _significant(table["p_target"].iloc[0]),
    }


def unrelated_columns(rng):
    """Ten columns with gaps, one class in five, and siblings who are alike in everything."""
    n_columns, n_families, n_people = 10, 50, 100
    family = np.arange(n_families).repeat(2)
    sample = sample_of(family < n_families / 5, {"family": family}, groups="family")
    columns = rng.standard_normal((n_columns, n_families))[:, family]
    columns += 0.3 * rng.standard_normal((n_columns, n_people))
    columns[:, rng.random(n_people) < 0.1] = np.nan
    variables = {}
    for index, values in enumerate(columns):
        if index % 2:
            variables[f"number {index}"] = Variable(np.exp(values), is_number=True)
        else:
            variables[f"category {index}"] = Variable(values.round(), is_number=False)
    labellings = fixed_labellings(sample, _N_FIXED_PERMUTATIONS, _draw_seed(rng), Notes())
    table = screen(variables, [], labellings)
    return {"columns that go with the target": _significant(table["p_fwe"])}


# Interpreting maps


def _smooth_values(network, labels, effect, rng):
    """Return (people, parcels) values. The noise, and any `effect`, are alike within a network."""
    n_networks = network.max() + 1
    shared_noise = rng.standard_normal((len(labels), n_networks))[:, network]
    noise = shared_noise + rng.standard_normal((len(labels), len(network)))
    strength = np.exp(0.4 * rng.standard_normal(n_networks))[network]
    return noise + effect * (labels[:, None] - 0.5) * strength


def _map_of_values(sample, values, labellings):
    """Return the `ParcelMap` of a cohort whose (people, parcels) values serve as its scores."""
    scores = Scores(values.T)
    return map_in_test_cohort(sample.target, scores, _in_test_set(sample, values.T), labellings)


def maps(rng, test_effect):
    """Sixty parcels in ten networks. An effect in the test cohort is unrelated to training's."""
    sample = positives_first(200)
    target, labels = sample.target, sample.labels
    network = np.arange(60) % 10
    connectivity = 0.5 * (network[:, None] == network) + rng.normal(0, 0.02, (60, 60))
    connectivity += connectivity.T
    training = _smooth_values(network, labels, 1, rng)
    test = _smooth_values(network, labels, test_effect, rng)
    labellings = fixed_labellings(sample, _N_FIXED_PERMUTATIONS, _draw_seed(rng), Notes())

    trained = _map_of_values(sample, training, labels[None]).observed
    test_map = _map_of_values(sample, test, labellings)
    between_maps = stability.compare_accuracy_maps(trained, test_map.accuracies, connectivity)
    # The test cohort's values also stand for volumes of grey matter.
    differences = target.effects(labellings, test).T
    with_volume = stability.compare_with_differences(trained, differences, connectivity)
    naive = stats.spearmanr(trained, test_map.observed, alternative="greater")
    outcomes = {
        "accuracy maps": _significant(between_maps.p),
        "volume and accuracy": _significant(with_volume.p),
        "as independent points (not used)": _significant(naive.pvalue),
    }
    if not test_effect:
        result = stability.compare_class_differences(
            target, BrainFeatures(training), labels, BrainFeatures(test), labellings, empty_store()
        )
        _, p = result.arrays["r_and_p"]
        outcomes["class differences"] = _significant(p)
        outcomes["test cohort's p_fwe"] = _significant(test_map.p_fwe)
    return outcomes


def classical(rng):
    """The t-tests, each on values that do not differ between the groups that it compares."""
    motion = pd.DataFrame({"motion": np.exp(0.7 * rng.standard_normal(150))})
    sample = positives_first(150, 1 / 6)
    balance = balance_table({"before": sample.table}, sample.target, motion, spread=np.ones(1))

    volumes = rng.standard_normal((100, 20))
    is_right = np.zeros(volumes.shape)
    is_right[:70] = 1
    by_volume = compare_right_with_wrong(volumes, is_right)

    # Two subgroups' accuracies, for ten seeds and two classes.
    first, second = rng.normal([0.7, 0.75], 0.03, (2, 10, 2))
    over_seeds = seed_test(first.ravel(), second.ravel())

    matched = rng.standard_normal()
    subsamples = rng.standard_normal(10)
    return {
        "Welch's p, skewed motion, one class in six": _significant(balance["p"]),
        "volume of the rightly classified, FDR": _significant(by_volume["p_fdr"]),
        "t over seeds": _significant(over_seeds.seed_p),
        "matched sample among subsamples": _significant(below_the_rest(matched, subsamples)),
    }


def decoding(rng):
    """Experiments whose foci fall anywhere, whatever their domains."""
    n_experiments, n_domains = 1500, 8
    experiment_of_focus = np.arange(n_experiments).repeat(rng.integers(1, 20, n_experiments))
    foci = rng.uniform(-0.5, 7.5, (len(experiment_of_focus), 3))
    domains = pd.DataFrame(rng.random((n_experiments, n_domains)) < 0.2)
    literature = Literature("", foci, experiment_of_focus, domains)
    atlas = np.pad(np.ones((2, 2, 2), int), 3)  # one parcel, in the middle of 8 x 8 x 8 voxels
    table = decode(atlas, np.eye(4), np.array([1]), literature)
    return {"a domain is listed": Finding(table["significant"].any())}


def _fmri_of(simulate, **options):
    """Return the design that runs the permutation test on what `simulate` draws with `options`."""
    return partial(fmri_null, simulate=partial(simulate, **options))


skewed = partial(confounded, skewed=True)
split_plain = partial(split_unevenly, simulate=partial(plain, n_people=160))
split_skewed = partial(split_unevenly, simulate=skewed)

# A design's name seeds its studies.
DESIGNS = {
    "fMRI: plain": partial(fmri_null_in_full, simulate=plain),
    "fMRI: tuned": partial(fmri_null, simulate=partial(plain, n_people=60), tuned=True),
    "fMRI: one class in five": _fmri_of(plain, n_people=100, positive_share=0.2),
    "fMRI: families": _fmri_of(families),
    "fMRI: three recordings each": _fmri_of(families, sizes=[3], one_label_each=True),
    "fMRI: unequal sites, --blocks": _fmri_of(sites, blocks="site"),
    "fMRI: unequal sites, --adjust": _fmri_of(sites, adjust=["site:category"]),
    "fMRI: unequal sites, --harmonise": _fmri_of(sites, harmonise="site"),
    "fMRI: unequal sites, --leave-out": _fmri_of(sites, leave_out="site"),
    "fMRI: linear confound": _fmri_of(confounded),
    "fMRI: skewed, non-linear confound": _fmri_of(skewed),
    "fMRI: the same, 60 people": _fmri_of(skewed, n_people=60),
    "fMRI: the same, 500 people": _fmri_of(skewed, n_people=500),
    "fMRI: three such confounds": _fmri_of(skewed, n_confounds=3),
    "fMRI: such a confound within families": _fmri_of(families, likeness=0.5, confounded=True),
    "fMRI: such a confound, free permutation (not used)": partial(
        fmri_null, simulate=skewed, permute_freely=True
    ),
    "fMRI: split column": partial(fmri_null_in_full, simulate=split_plain),
    "fMRI: split column, tuned": partial(fmri_null, simulate=split_plain, tuned=True),
    "fMRI: split column, skewed confound": _fmri_of(split_skewed),
    "fMRI: planted, d = 0.3 in 30 features": partial(fmri_planted, simulate=plain, effect=0.3),
    "fMRI: planted, d = 0.5, beside a skewed confound": partial(
        fmri_planted, simulate=skewed, effect=0.5
    ),
    "fMRI: planted, d = 0.5, split column": partial(fmri_planted, simulate=split_plain, effect=0.5),
    "EEG: noise": eeg,
    "EEG: three recordings each": partial(eeg, recordings_each=3),
    "EEG: planted, d = 0.8 in 3 channels": partial(eeg, effect=0.24),
    "Scores: noise": scores,
    "Scores: noise, two features": partial(scores, n_features=2),
    "Scores: noise, one class in five": partial(scores, positive_share=0.2),
    "Scores: about 70%": partial(scores, effect=0.27),
    "Scores: about 95%, 60 people": partial(scores, n_people=60, effect=0.65),
    "Scores: separate test set, noise": partial(scores, separate=True),
    "Scores: separate test set, about 80%": partial(scores, effect=0.31, separate=True),
    "Scores: within unequal sites, noise": within_sites,
    "Scores: within unequal sites, planted": partial(within_sites, effect=0.3),
    "Scores: within unequal sites, separate test set": partial(within_sites, separate=True),
    "Subgroups: 2,000 people, gap at the margin": partial(subgroups, n_people=2000, gap=MARGIN),
    "Subgroups: 1,000 people, no gap": partial(subgroups, n_people=1000, gap=0),
    "Subgroups: 400 people, gap of 15 points": partial(subgroups, n_people=400, gap=0.15),
    "Confound: skewed, clean model": partial(
        confound, is_number=True, of_target=0.4, of_confound=0
    ),
    "Confound: skewed, model of it alone": partial(
        confound, is_number=True, of_target=0, of_confound=1
    ),
    "Confound: site, clean model": partial(confound, is_number=False, of_target=0.4, of_confound=0),
    "Confound: site, model of it alone": partial(
        confound, is_number=False, of_target=0, of_confound=1
    ),
    "Confound: age, with sites left out": sites_left_out,
    "Confound: six variables, three models": many_tests,
    "Columns": unrelated_columns,
    "Maps: test cohort is noise": partial(maps, test_effect=0),
    "Maps: real but unrelated": partial(maps, test_effect=1),
    "Classical tests": classical,
    "Decoding": decoding,
}
