import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, spatial, stats

import neurotrait
from neurotrait import InputError
from neurotrait.matching import pairing
from neurotrait.matching.pairing import optimal_pairs
from neurotrait.matching.people import match_people
from neurotrait.stats import comparisons

rng_of = np.random.default_rng


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("caliper", [np.inf, 0.8])
def test_pairs_equal_an_exhaustive_search(seed, caliper):
    values, labels = rng_of(seed).standard_normal((10, 2)), np.arange(10) < 4
    pairs, distances = optimal_pairs(values, labels, np.zeros(10), np.array([caliper, np.inf]))
    best = (0, 0)
    for partners in permutations(range(4, 10), 4):
        gaps = values[:4] - values[list(partners)]
        lengths = np.linalg.norm(gaps / values.std(0), axis=1)[np.abs(gaps[:, 0]) <= caliper]
        best = min(best, (-len(lengths), lengths.sum()))
    assert (-len(pairs), distances.sum()) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(6))
def test_a_set_number_of_pairs_is_the_best_such_set(seed):
    values, labels = rng_of(seed).standard_normal((9, 1)), np.arange(9) < 4
    _, distances = optimal_pairs(values, labels, np.zeros(9), np.array([np.inf]), most=2)
    cost = np.abs(values[:4] - values[4:].T) / values.std()
    totals = [
        cost[a, b].sum() for a in permutations(range(4), 2) for b in permutations(range(5), 2)
    ]
    assert distances.sum() == pytest.approx(min(totals))


def test_real_sample_has_the_reference_size(data, tmp_path, cli):
    table, out = data / "fmri/fcp1000/participants.tsv", tmp_path / "m.tsv"
    command = ("match", table, "--target", "sex", "--on", "age", "--exact", "site", "diagnosis")
    status, printed, _ = cli(*command, "--caliper", "age=3", "--out", out)
    assert status == 0
    assert "before" in printed
    pairs = pd.read_csv(out, sep="\t").groupby("pair")
    assert len(pairs) == len(pd.read_csv(table.with_name("matched_sex.tsv"), sep="\t")) / 2
    assert (pairs[["site", "sex"]].nunique() == [1, 2]).all(axis=None)
    assert pairs["age"].agg(np.ptp).max() <= 3
    assert cli(*command, "--caliper", "age=3", "--out", out)[0] == 0
    assert "--overwrite" in cli(*command, "--out", out)[2]


@pytest.fixture
def table(tmp_path):
    rng = rng_of(0)
    sex = rng.choice(["F", "M"], 200, p=[0.35, 0.65])
    columns = {
        "sex": sex,
        "age": rng.normal(40, 8, 200) + 6 * (sex == "F"),
        "family": np.arange(200) // 2,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "people.csv", index_label="participant_id")
    return tmp_path / "people.csv"


def test_families_split_and_balance(table, tmp_path):
    options = {"target": "sex", "on": "age", "family": "family", "split": "40,20"}
    result = neurotrait.match(table, out=tmp_path / "m.tsv", **options)
    assert result.table["family"].is_unique
    assert result.table.groupby(["sample", "sex"]).size().tolist() == [20, 20, 10, 10]
    assert len(result.table) + len(result.excluded) == 200
    balance = result.balance.set_index("stage")
    assert abs(balance.at["after", "difference"]) < 0.1 < balance.at["before", "difference"]
    ages = [own for _, own in pd.read_csv(table).groupby("sex")["age"]]
    assert balance.at["before", "p"] == pytest.approx(
        stats.ttest_ind(*ages, equal_var=False).pvalue
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "sex"}, "use --exact"),
        ({"on": "age", "split": "400,2"}, "at most the"),
        ({"on": "age", "caliper": "age=0"}, "No pair"),
        ({"on": "age", "caliper": "height=2"}, "no such column"),
        ({}, "--on or --exact"),
    ],
)
def test_mistakes(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        neurotrait.match(table, target="sex", out=tmp_path / "m.tsv", **options)


def shifted(count, columns, shift, share=0.5, seed=0):
    """Values and labels, with the cases `shift` standard deviations higher in every column."""
    labels = np.arange(count) < share * count
    return rng_of(seed).standard_normal((count, columns)) + shift * labels[:, None], labels


def match(values, labels, *, caliper=(), split=None, exact=(), **options):
    on = [f"x{column}" for column in range(values.shape[1])]
    rows = np.arange(len(labels))
    table = pd.DataFrame(values, columns=on).assign(participant_id=rows, ill=labels, site=rows % 3)
    options |= {"family": None, "where": [], "id_column": None, "seed": 0}
    return match_people(
        [table], target="ill", on=on, exact=exact, caliper=caliper, split=split, **options
    )


def largest_difference(table, target="ill"):
    """Cohen's d in the matched people's own standard deviations."""
    columns = table.filter(regex=r"^(x\d+|age|mean_fd)$").astype(float).groupby(table[target])
    return (columns.mean().diff().iloc[1].abs() / np.sqrt(columns.var().mean())).max()


def most_balanced_pairs(values, labels):
    """An upper bound, from the linear programme in which people may be partly kept."""
    signs = np.where(labels, 1, -1)
    spread = np.sqrt((values[labels].var(0, ddof=1) + values[~labels].var(0, ddof=1)) / 2)
    sums = (values / spread).T * signs
    limits = np.vstack([sums, -sums]) - 0.1 * labels
    return -optimize.linprog(-1.0 * labels, limits, np.zeros(len(limits)), [signs], [0], (0, 1)).fun


def scipy_distances(values, labels, caliper=np.inf):
    scaled = values / values.std(0)
    cost = spatial.distance.cdist(scaled[labels], scaled[~labels])
    cost[spatial.distance.cdist(values[labels], values[~labels], "chebyshev") > caliper] = 1e6
    distances = cost[optimize.linear_sum_assignment(cost)]
    return distances[distances < 1e6]


@pytest.mark.parametrize(
    ("columns", "shift", "share"), [(1, 0.5, 0.5), (1, 2, 0.5), (2, 1, 0.3), (10, 0.3, 0.5)]
)
def test_classes_end_balanced_with_nearly_the_most_pairs(columns, shift, share):
    values, labels = shifted(300, columns, shift, share)
    result = match(values, labels)
    assert largest_difference(result.table) <= 0.1
    assert result.balance.query("stage == 'after'")["difference"].abs().max() <= 0.1
    assert len(result.table) / 2 >= 0.9 * most_balanced_pairs(values, labels)
    assert len(result.table) + len(result.excluded) == 300
    assert "to balance the classes" in set(result.excluded["reason"])
    # Those who stay are paired as well as they can be.
    scaled = values[result.table["participant_id"].astype(int)] / values.std(0)
    cost = spatial.distance.cdist(scaled[::2], scaled[1::2])
    assert np.trace(cost) == pytest.approx(cost[optimize.linear_sum_assignment(cost)].sum())


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"caliper": ["x0=1"], "exact": ["site"]}, None),
        ({"split": "0.5,0.3,0.1"}, None),
        ({"split": "60,20,20"}, [60, 20, 20]),
        ({"split": "160,50"}, [160, 50]),
    ],
)
def test_calipers_and_each_sample_of_a_split_are_balanced(options, sizes):
    table = match(*shifted(300, 3, 0.4), **options).table
    assert largest_difference(table) <= 0.1
    assert max(largest_difference(people) for _, people in table.groupby("sample")) <= 0.1
    assert (table.groupby("pair")["ill"].nunique() == 2).all()
    if sizes:
        assert table.groupby("sample").size().tolist() == sizes
    if "caliper" in options:
        assert table["x0"].astype(float).groupby(table["pair"]).agg(np.ptp).max() <= 1
        assert (table.groupby("pair")["site"].nunique() == 1).all()
        assert len(table) > 180


def test_classes_that_are_alike_lose_nobody_and_the_limit_can_be_lifted():
    values, labels = shifted(200, 2, 0.5)
    assert len(match(values, labels, max_difference=np.inf).table) == 200
    assert largest_difference(match(values, labels, max_difference=0.02).table) <= 0.02
    values[~labels] = values[labels] + 0.05
    result = match(values, labels)
    assert (len(result.table), list(result.notes)) == (200, [])


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [
        (8, {}, "differ in x0, and among 100 pairs no sample was found"),
        (2, {"split": "100,60"}, "at most the .* who can be matched with the classes within 0.1"),
        (0, {"split": ",".join(["2"] * 95)}, "no way was found|at most the"),
        (0, {"max_difference": 0}, "must be above 0"),
    ],
)
def test_what_cannot_be_balanced_is_refused(shift, options, message):
    with pytest.raises(InputError, match=message):
        match(*shifted(200, 1, shift), **options)


@pytest.mark.parametrize("seed", range(3))
def test_small_samples_keep_nearly_as_many_as_an_exhaustive_search(seed):
    values, labels = shifted(20, 3, 0, seed=seed)
    table = match(values, labels).table
    assert largest_difference(table) <= 0.1
    before = (values[labels].var(0, ddof=1) + values[~labels].var(0, ddof=1)) / 2
    for size in range(len(table) // 2 + 2, 11):
        subsets = np.array(list(combinations(range(10), size)))
        cases, controls = values[labels][subsets][:, None], values[~labels][subsets][None]
        variance = np.minimum((cases.var(2, ddof=1) + controls.var(2, ddof=1)) / 2, before)
        gaps = np.abs(cases.mean(2) - controls.mean(2)) / np.sqrt(variance)
        assert gaps.max(2).min() > 0.098


def test_the_search_of_a_small_sample_keeps_to_calipers_and_strata():
    table = match(*shifted(40, 3, 0), caliper=["x0=1"], exact=["site"]).table
    assert largest_difference(table) <= 0.1
    assert table["x0"].astype(float).groupby(table["pair"]).agg(np.ptp).max() <= 1
    assert (table.groupby("pair")[["site", "ill"]].nunique() == [1, 2]).all(axis=None)


def test_a_column_that_only_the_class_decides_is_refused():
    labels = np.arange(40) < 20
    with pytest.raises(InputError, match="no sample was found"):
        match(2 + 0.0625 * labels[:, None], labels)


def test_real_patients_who_moved_more_are_balanced(data, tmp_path):
    options = {"target": "diagnosis", "on": ["age", "mean_fd"], "exact": "site"}
    result = neurotrait.match(data / "fmri/abide/participants.tsv", out=tmp_path / "m", **options)
    assert largest_difference(result.table, "diagnosis") <= 0.1
    assert len(result.table) / 2 > 440  # of 465 that the sites allow


@pytest.mark.parametrize(
    ("columns", "share", "caliper"),
    [(1, 0.5, np.inf), (2, 0.2, np.inf), (2, 0.5, 0.3), (8, 0.5, 9)],
)
def test_whole_strata_equal_scipy_and_blocks_come_close(monkeypatch, columns, share, caliper):
    values, labels = shifted(900, columns, 0.3, share)
    values = values.round(1) if columns == 1 else values
    problem = values, labels, np.zeros(900), np.full(columns, caliper)
    best, whole = scipy_distances(values, labels, caliper), optimal_pairs(*problem)[1]
    assert (len(whole), whole.sum()) == pytest.approx((len(best), best.sum()))
    closest = optimal_pairs(*problem, most=150)[1]

    monkeypatch.setattr(pairing, "_MOST_WORK", 0)
    monkeypatch.setattr(pairing, "_DISTANCES_IN_A_BLOCK", 100**2)
    pairs, distances = optimal_pairs(*problem)
    assert len(np.unique(pairs)) == pairs.size
    assert (labels[pairs] == [True, False]).all()
    assert np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]).max() <= caliper
    assert len(pairs) >= (0.98 if caliper < 1 else 1) * len(best)
    assert distances.mean() <= 1.02 * best.mean()
    assert optimal_pairs(*problem, most=150)[1].sum() <= 1.02 * closest.sum() + 1e-9


@pytest.mark.parametrize(("count", "columns"), [(50_000, 0), (12_000, 2)])
def test_memory_does_not_grow_with_the_square_of_people(monkeypatch, count, columns):
    monkeypatch.setattr(pairing, "_SWEEPS", 2)
    values, labels = shifted(count, columns, 0)
    tracemalloc.start()
    pairs, _ = optimal_pairs(values, labels, np.zeros(count), np.full(columns, np.inf))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs) == count / 2
    assert peak < 30e6


def test_comparisons_equal_scipy():
    a, b = rng_of(0).standard_normal((30, 40)), rng_of(1).normal(0.5, 2, (20, 40))
    a[3, 2] = np.nan
    expected = stats.ttest_ind(a, b, equal_var=False, nan_policy="omit")
    np.testing.assert_allclose(
        comparisons.welch(a, b), [expected.statistic, expected.df, expected.pvalue]
    )
    adjusted = comparisons.false_discovery(np.append(np.nan, expected.pvalue))
    np.testing.assert_allclose(adjusted, [np.nan, *stats.false_discovery_control(expected.pvalue)])
    tied = a[0].round()
    np.testing.assert_allclose(
        comparisons.rank_correlations(tied, b[0]), stats.spearmanr(tied, b[0])[0]
    )
    grid = np.linspace(-12, 12, 4001)
    shared = np.minimum(stats.gaussian_kde(a[0])(grid), stats.gaussian_kde(b[0])(grid))
    assert comparisons.overlap(a[0], b[0]) == pytest.approx(np.trapezoid(shared, grid), abs=1e-3)
    assert comparisons.below_the_rest(-1, a[0]) == pytest.approx(
        stats.ttest_ind([-1], a[0], alternative="less").pvalue
    )
