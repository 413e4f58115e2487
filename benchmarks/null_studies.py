"""Simulated studies in which the truth is known, run through the product's own code.

A design draws one study and returns its outcomes by name. A `Claim` is a finding that would be
false, a `Find` one that would be true, and a `Span` an interval that should cover the mean score.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from neurotrait.eeg.design import plan_fits
from neurotrait.fmri.design import make_design
from neurotrait.study.comparison import HeldOut, against_chance
from scipy import special

from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Training, train
from neurotrait.fmri.interpreting import networks, stability
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.literature import Literature
from neurotrait.fmri.models.classifier import Design, cross_validate
from neurotrait.stats import subgroups
from neurotrait.stats.comparisons import below_the_rest, false_discovery, rank_correlations, welch
from neurotrait.stats.confounding import Variable
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import ALPHA, p_values, permute_labels
from neurotrait.stats.two_classes import fixed_scores
from neurotrait.study.checks.confounds import confounder_tests, screen
from neurotrait.study.design.permutations import labellings_of
from neurotrait.study.people.choosing import select_sample

FEATURES = 30


class Claim(int):
    pass


class Find(int):
    pass


class Span(NamedTuple):
    value: float
    low: float
    high: float


def span(estimate):
    return Span(estimate.value, *estimate.interval())


def sample_of(labels, columns=None, ids=None, **choices):
    ids = np.arange(len(labels)) if ids is None else ids
    table = pd.DataFrame({"participant_id": ids, "y": labels.astype(int), **(columns or {})})
    return select_sample(table.astype("str"), target="y", **choices)


def drawn(chance, rng):
    """Draw labels, with at least ten of each class."""
    while True:
        labels = rng.random(len(chance)) < chance
        if min(labels.sum(), (~labels).sum()) >= 10:
            return labels


def leaking(values, rng, parcels=3):
    """Return parcels by people by features: noise, and (people, any) `values` in every feature."""
    loadings = rng.standard_normal((parcels, values.shape[1], FEATURES))
    return values @ loadings + rng.standard_normal((parcels, len(values), FEATURES))


# Each of these returns a sample, and features that say nothing about its labels beyond its design.


def plain(rng, n=80, share=0.5):
    # A factor that all parcels share makes their scores depend on each other.
    return sample_of(np.arange(n) < share * n), leaking(0.5 * rng.standard_normal((n, 2)), rng)


def families(rng, sizes=(1, 2, 2, 3), alike=2.0, confounded=False):
    family = np.arange(48).repeat(np.resize(sizes, 48))
    size = rng.standard_normal(len(family)) + rng.standard_normal(48)[family]
    labels = drawn(
        special.expit(1.5 * size if confounded else 6 * rng.standard_normal(48)[family]), rng
    )
    if len(sizes) == 1:  # one person's recordings
        labels = (rng.permutation(48) < 24)[family]
    features = alike * rng.standard_normal((3, 48, FEATURES))[:, family]
    features += leaking(
        confounded * np.abs(size[:, None]) + confounded * np.tanh(2 * size[:, None]), rng
    )
    columns = {"family": family, "size": size}
    return sample_of(labels, columns, groups="family", adjust=["size"] * confounded), features


def sites(rng, **choices):
    site = np.arange(120) % 4
    labels = drawn(np.array([0.2, 0.4, 0.6, 0.8])[site], rng)
    features = leaking(0.7 * np.eye(4)[site], rng) * np.array([0.7, 1, 1.2, 1.5])[site, None]
    return sample_of(labels, {"site": site}, **choices), features


def confounded(rng, n=200, skewed=False, count=1):
    values = rng.standard_normal((n, count))
    labels = drawn(special.expit(1.5 * values.sum(1) / np.sqrt(count)), rng)
    effects = np.hstack([np.tanh(2 * values), np.square(values) / 2]) if skewed else values
    columns = {f"c{index}": np.exp(own) if skewed else own for index, own in enumerate(values.T)}
    return sample_of(labels, columns, adjust=list(columns)), leaking(effects, rng)


def fmri(simulate, rng, tuned=False, effect=0.0, free=False):
    """Run the permutation test. `free` lets labels move as if nothing had been adjusted for."""
    sample, features = simulate(rng)
    features[0] += effect * sample.labels[:, None]
    grid = ([1, 4, 16], np.array([1 / 16, 1 / 4, 1]) / FEATURES) if tuned else ([1], [1 / FEATURES])
    options = {
        "C": grid[0],
        "gamma": grid[1],
        "folds": 10,
        "models": [],
        "seed": rng.integers(2**32),
    }
    design = make_design(sample, options | {"permutations": 39 if tuned else 99})
    if free:
        labellings = permute_labels(sample.labels, sample.units, 0 * design.folds, 99, rng)
        design = Design(labellings, design.nuisance, design.folds, [], *grid)
    outcomes = [cross_validate(own, design) for own in features]
    scores = np.array([own.scores for own in outcomes])
    p = p_values(scores[:, 0], scores[:, 1:].max(0))
    held = HeldOut.of(
        People(sample.labels, sample.units, True), [own.decisions for own in outcomes]
    )
    interval = span(held.people.balanced_accuracy(held.correct[0]))
    if effect:
        return {"p_fwe": Find(p[0] <= ALPHA), "a parcel's interval": interval}
    found = {"p_fwe": Claim(p.min() <= ALPHA)}
    if simulate is plain and not tuned:
        table = networks.summarise(np.array(["a", "a", "b"]), held, scores, p)
        found["p_uncorrected"] = Claim(p_values(scores[0, 0], scores[0, 1:]) <= ALPHA)
        found["networks' p_fwe"] = Claim(table["p_fwe"].min() <= ALPHA)
        found["a parcel's interval"], found["a network's interval"] = (
            interval,
            span(held.balanced_accuracy),
        )
    return found


def held_out(sample, features, rng):
    """Cross-validate the SVM on each of `features`."""
    options = {
        "C": [1],
        "gamma": [1 / features.shape[2]],
        "folds": 10,
        "models": [],
        "permutations": 0,
    }
    design = make_design(sample, options | {"seed": rng.integers(2**32)})
    people = People(sample.labels, sample.units, True)
    return [HeldOut.of(people, cross_validate(own, design).decisions) for own in features]


def scores(rng, n=100, share=0.5, effect=0.0, width=FEATURES, separate=False):
    """Every score and gap, for two models and two subgroups that are truly alike."""
    sample = sample_of(np.arange(n) < share * n)
    features = rng.standard_normal((2, n, width)) + effect * sample.labels[:, None]
    if separate:
        people = People(sample.labels, sample.units, False)
        ours, other = (HeldOut.of(people, own.mean(1) - effect / 2) for own in features)
    else:
        ours, other = held_out(sample, features, rng)
    halves = [
        subgroups.measure(ours.people.take(own), ours.correct[0, own], ours.scores[:, own])
        for own in (np.arange(n) % 3 == 0, np.arange(n) % 3 != 0)
    ]
    gaps = {name: halves[0][name].minus(halves[1][name]) for name in subgroups.MEASURES}
    verdict = subgroups.overall([subgroups.judge(gap, 0.1, len(gaps)) for gap in gaps.values()])
    found = {
        "intervals of a score": [span(ours.balanced_accuracy), *map(span, halves[0].values())],
        "intervals of a gap": list(map(span, gaps.values())),
        "interval of a paired difference": span(
            ours.people.advantage(ours.correct[0], other.correct[0])
        ),
        "gap found": Claim(verdict == subgroups.GAP),
    }
    if not effect:
        found["p of held-out scores"] = Claim(against_chance(ours, sample, 0)["p"] <= ALPHA)
    return found


def gap(rng, n, size, margin=0.1):
    """Two subgroups of a separate test set, whose recalls differ by `size`."""
    truth, first = np.arange(n) % 2 == 0, np.arange(n) < n / 2
    correct, people = (
        1.0 * (rng.random(n) < 0.85 - size * first),
        People(truth, np.arange(n), False),
    )
    a, b = (people.take(own).balanced_accuracy(correct[own]) for own in (first, ~first))
    verdict = subgroups.judge(a.minus(b), margin, len(subgroups.MEASURES))
    equivalent = verdict in (subgroups.NO_GAP, subgroups.SMALL_GAP)
    if size == margin:
        return {"equivalence": Claim(equivalent)}
    return (
        {"gap found": Find(verdict == subgroups.GAP)} if size else {"equivalence": Find(equivalent)}
    )


def confounder(rng, kind, own, leak, n=150):
    """The features hold `own` of the target and `leak` of a confound that goes with it."""
    hidden = rng.standard_normal(n)
    values = np.digitize(hidden, [-0.7, 0, 0.7]) * 1.0 if kind == "category" else np.exp(hidden)
    hidden = values - 1.5 if kind == "category" else hidden
    sample = sample_of(drawn(special.expit(1.5 * hidden), rng))
    features = leaking(np.column_stack([own * sample.labels, leak * np.tanh(hidden)]), rng, 1)
    models = {"model": held_out(sample, features, rng)[0]}
    row = confounder_tests(
        {"c": Variable(values, kind != "category")}, models, np.zeros(n, int), 0
    ).iloc[0]
    return {
        "p_partial": (Find if leak else Claim)(row["p_partial"] <= ALPHA),
        "p_full": (Find if own else Claim)(row["p_full"] <= ALPHA),
    }


def left_out(rng):
    """Sites differ in class shares and in age, but the features are noise."""
    site = np.arange(160) % 4
    labels, age = drawn(np.array([0.2, 0.4, 0.6, 0.8])[site], rng), site + rng.standard_normal(160)
    sample = sample_of(labels, {"site": site}, within={"leave_out": "site"})
    (held,) = held_out(sample, rng.standard_normal((1, 160, FEATURES)), rng)
    row = confounder_tests({"age": Variable(age, True)}, {"model": held}, site, 0).iloc[0]
    found = {name: Claim(row[name] <= ALPHA) for name in ("p_partial", "p_full")}
    found["p of held-out scores"] = Claim(against_chance(held, sample, 0)["p"] <= ALPHA)
    return found | {"interval": span(held.balanced_accuracy)}


def columns(rng, n=100):
    """Ten unrelated columns, one class in five, and relatives who are alike in everything."""
    family = np.arange(n) // 2
    sample = sample_of(family < n / 10, {"family": family}, groups="family")
    values = rng.standard_normal((10, n // 2))[:, family] + 0.3 * rng.standard_normal((10, n))
    values[:, rng.random(n) < 0.1] = np.nan
    variables = {
        str(index): Variable(np.exp(own), True) if index % 2 else Variable(own.round(), False)
        for index, own in enumerate(values)
    }
    table = screen(variables, [], labellings_of(sample, 199, rng.integers(2**32)))
    return {"columns that go with the target": Claim(table["p_fwe"].min() <= ALPHA)}


def eeg(rng, effect=0.0, repeats=1):
    """Train ShallowNet itself: 40 people, two seeds, three folds, and a fingerprint per person."""
    sample, person = sample_of(np.arange(40) < 20), np.arange(40).repeat(repeats)
    gains = np.exp(
        0.3 * rng.standard_normal((40, 3, 1)) + effect * (sample.labels[:, None, None] - 0.5)
    )
    # At this scale batch norm starts near its goal, so that a few steps are enough to learn.
    data = np.float32(4 * gains[person] * rng.standard_normal((len(person), 3, 600)))
    feed = Feed(ArrayWindows(person, np.arange(len(person)), 3, 600, data), "cpu", 64)
    found, settings = np.empty((2, 40)), Training("shallow", 3, 32, 0.001, 0, 0.5, False)
    for row in found:
        for fit in plan_fits(sample, None, 3, None, rng.integers(2**32)):
            (trained,) = train(feed, sample.labels, [(fit.split, fit.weight_seed)], settings)
            row[fit.split.test] = trained.network.score(feed, fit.split.test)
    held = HeldOut.of(People(sample.labels, sample.units, True), found)
    p = against_chance(held, sample, 0)["p"]
    return {"p": (Find if effect else Claim)(p <= ALPHA), "interval": span(held.balanced_accuracy)}


class Matrix(NamedTuple):
    """Stands in for a sample's stored connections."""

    values: np.ndarray
    present = None

    @property
    def people(self):
        return self.values

    def blocks(self, *_):
        yield self.values


def maps(rng, real):
    """Sixty parcels in ten networks. With `real`, both maps have smooth but unrelated effects."""
    network, labels = np.arange(60) % 10, np.arange(200) < 100
    weights = 0.5 * (network[:, None] == network) + rng.normal(0, 0.02, (60, 60))
    weights += weights.T

    def smooth(count):
        return rng.standard_normal((count, 10))[:, network] + rng.standard_normal((count, 60))

    def cohort(effect):
        return smooth(200) + effect * (labels[:, None] - 0.5) * np.exp(
            0.4 * rng.standard_normal(10)[network]
        )

    ours, theirs = cohort(1), cohort(real)
    labellings = permute_labels(labels, np.arange(200), np.zeros(200, int), 199, rng)
    trained, tested = (
        fixed_scores(labels[None], ours.T > 0)[:, 0],
        fixed_scores(labellings, theirs.T > 0),
    )
    volume = stability.against_differences(trained, theirs, labellings, weights, absolute=False)[1]
    found = {
        "accuracy maps": Claim(
            stability.accuracy_maps(trained, tested, weights)["accuracy_p"] <= ALPHA
        ),
        "volume and accuracy": Claim(volume <= ALPHA),
    }
    r = rank_correlations(trained, tested[:, 0])
    found["as independent points (not used)"] = Claim(r * np.sqrt(59) > 1.645)
    if not real:
        result = stability.class_differences(Matrix(ours), labels, Matrix(theirs), labellings)
        p = result.arrays["r_and_p"][1]
        found["class differences"] = Claim(p <= ALPHA)
        found["test cohort's p_fwe"] = Claim(
            p_values(tested[:, 0], tested[:, 1:].max(0)).min() <= ALPHA
        )
    return found


def classical(rng):
    skewed, volumes = np.exp(0.7 * rng.standard_normal(150)), rng.standard_normal((100, 20))
    by_seed, means = rng.normal([0.7, 0.75], 0.03, (2, 10, 2)), rng.standard_normal(11)
    return {
        "Welch's p, skewed motion, one class in six": Claim(
            welch(skewed[:25], skewed[25:])[2] <= ALPHA
        ),
        "volume of the rightly classified, FDR": Claim(
            false_discovery(welch(volumes[:70], volumes[70:])[2]).min() <= ALPHA
        ),
        "t over seeds": Claim(subgroups.seed_test(*by_seed.reshape(2, -1))[2] <= ALPHA),
        "matched sample among subsamples": Claim(below_the_rest(means[0], means[1:]) <= ALPHA),
    }


def decoding(rng):
    """Experiments whose foci fall anywhere, whatever their domains."""
    studies = np.arange(1500).repeat(rng.integers(1, 20, 1500))
    foci = rng.uniform(-0.5, 7.5, (len(studies), 3))
    literature = Literature("", foci, studies, pd.DataFrame(rng.random((1500, 8)) < 0.2))
    atlas = np.pad(np.ones((2, 2, 2), int), 3)
    table = decode(atlas, np.eye(4), np.array([1]), literature)
    return {"a domain is listed": Claim(table["significant"].any())}


def of_fmri(simulate, **options):
    return partial(fmri, simulate, **options)


skewed = partial(confounded, skewed=True)
DESIGNS = {
    "fMRI: plain": of_fmri(plain),
    "fMRI: tuned": of_fmri(partial(plain, n=60), tuned=True),
    "fMRI: one class in five": of_fmri(partial(plain, n=100, share=0.2)),
    "fMRI: families": of_fmri(families),
    "fMRI: three recordings each": of_fmri(partial(families, sizes=[3])),
    "fMRI: unequal sites, --blocks": of_fmri(partial(sites, blocks="site")),
    "fMRI: unequal sites, --adjust": of_fmri(partial(sites, adjust=["site:category"])),
    "fMRI: unequal sites, --harmonise": of_fmri(partial(sites, within={"harmonise": "site"})),
    "fMRI: unequal sites, --leave-out": of_fmri(partial(sites, within={"leave_out": "site"})),
    "fMRI: linear confound": of_fmri(confounded),
    "fMRI: skewed, non-linear confound": of_fmri(skewed),
    "fMRI: the same, 60 people": of_fmri(partial(skewed, n=60)),
    "fMRI: the same, 500 people": of_fmri(partial(skewed, n=500)),
    "fMRI: three such confounds": of_fmri(partial(skewed, count=3)),
    "fMRI: such a confound within families": of_fmri(partial(families, alike=0.5, confounded=True)),
    "fMRI: such a confound, free permutation (not used)": of_fmri(skewed, free=True),
    "fMRI: planted, d = 0.3 in 30 features": of_fmri(plain, effect=0.3),
    "fMRI: planted, d = 0.5, beside a skewed confound": of_fmri(skewed, effect=0.5),
    "EEG: noise": eeg,
    "EEG: three recordings each": partial(eeg, repeats=3),
    "EEG: planted, d = 0.8 in 3 channels": partial(eeg, effect=0.24),
    "Scores: noise": scores,
    "Scores: noise, two features": partial(scores, width=2),
    "Scores: noise, one class in five": partial(scores, share=0.2),
    "Scores: about 70%": partial(scores, effect=0.27),
    "Scores: about 95%, 60 people": partial(scores, n=60, effect=0.65),
    "Scores: separate test set, noise": partial(scores, separate=True),
    "Scores: separate test set, about 80%": partial(scores, effect=0.31, separate=True),
    "Subgroups: 2,000 people, gap at the margin": partial(gap, n=2000, size=0.1),
    "Subgroups: 1,000 people, no gap": partial(gap, n=1000, size=0),
    "Subgroups: 400 people, gap of 15 points": partial(gap, n=400, size=0.15),
    "Confound: skewed, clean model": partial(confounder, kind="number", own=0.4, leak=0),
    "Confound: skewed, model of it alone": partial(confounder, kind="number", own=0, leak=1),
    "Confound: site, clean model": partial(confounder, kind="category", own=0.4, leak=0),
    "Confound: site, model of it alone": partial(confounder, kind="category", own=0, leak=1),
    "Confound: age, with sites left out": left_out,
    "Columns": columns,
    "Maps: test cohort is noise": partial(maps, real=0),
    "Maps: real but unrelated": partial(maps, real=1),
    "Classical tests": classical,
    "Decoding": decoding,
}
