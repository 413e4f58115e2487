"""The `match` command: balanced samples, as large as they can be, or a refusal."""

from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matching_helpers import shifted_classes
from scipy import optimize, spatial, stats

import neurotrait
from neurotrait import InputError
from neurotrait.matching import search

LIMIT = 0.1
"""The default of `max_difference`."""


@pytest.fixture
def siblings():
    """200 people in families of two. The women are fewer and older."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 200, p=[0.35, 0.65])
    columns = {
        "participant_id": np.arange(200),
        "sex": sex,
        "age": rng.normal(np.where(sex == "F", 46, 40), 8),
        "family": np.arange(200) // 2,
    }
    return pd.DataFrame(columns)


@pytest.fixture
def match(tmp_path):
    """Return a function that matches on (people, columns) values, named x0, x1 and so on."""

    def match_values(values, labels, **options):
        on = [f"x{column}" for column in range(values.shape[1])]
        ids = np.arange(len(labels))
        table = pd.DataFrame(values, columns=on).assign(
            participant_id=ids, ill=labels, site=ids % 3
        )
        out = tmp_path / "matched.tsv"
        return neurotrait.match(table, target="ill", on=on, out=out, overwrite=True, **options)

    return match_values


def largest_difference(table, target="ill"):
    """Return the largest Cohen's d, in the standard deviations of the matched people themselves."""
    by_class = table.filter(regex=r"^(x\d+|age|mean_fd)$").groupby(table[target])
    first_means, second_means = by_class.mean().to_numpy()
    spread = np.sqrt(by_class.var().to_numpy().mean(0))
    return np.max(np.abs(first_means - second_means) / spread)


def pooled_variance(values, labels):
    return (values[labels].var(0, ddof=1) + values[~labels].var(0, ddof=1)) / 2


def assert_pairs_keep_to_site_and_caliper(table, column, caliper, target="ill"):
    pairs = table.groupby("pair")
    assert (pairs[target].nunique() == 2).all()
    assert (pairs["site"].nunique() == 1).all()
    assert pairs[column].agg(np.ptp).max() <= caliper


# The command


def test_real_sample_has_the_reference_size(data, tmp_path, cli):
    table = data / "fmri/fcp1000/participants.tsv"
    n_pairs = len(pd.read_csv(table.with_name("matched_sex.tsv"), sep="\t")) // 2
    out = tmp_path / "matched.tsv"
    command = ["match", table, "--target", "sex", "--on", "age", "--exact", "site", "diagnosis"]
    command += ["--out", out]
    status, printed, _ = cli(*command, "--caliper", "age=3")
    assert status == 0
    assert "before" in printed
    assert f"Wrote {n_pairs} pairs" in printed
    matched = pd.read_csv(out, sep="\t")
    assert matched["pair"].nunique() == n_pairs
    assert_pairs_keep_to_site_and_caliper(matched, "age", 3, target="sex")

    status_of_same_command, _, _ = cli(*command, "--caliper", "age=3")
    assert status_of_same_command == 0
    _, _, error_of_other_command = cli(*command)
    assert "--overwrite" in error_of_other_command


def test_families_split_and_balance(siblings, tmp_path):
    options = {"target": "sex", "on": "age", "family": "family", "split": "40,20"}
    result = neurotrait.match(siblings, out=tmp_path / "matched.tsv", **options)
    assert result.table["family"].is_unique
    assert result.table.groupby(["sample", "sex"]).size().tolist() == [20, 20, 10, 10]
    accounted_for = pd.concat([result.table, result.excluded])["participant_id"].astype(int)
    assert sorted(accounted_for) == list(range(200))

    balance = result.balance.set_index("stage")
    assert list(balance.index) == ["before", "after", "sample 1", "sample 2"]
    assert abs(balance.at["after", "difference"]) < LIMIT < balance.at["before", "difference"]
    # Every stage's difference is in the standard deviation from before matching.
    spread = np.sqrt(siblings.groupby("sex")["age"].var().mean())
    for stage, people in {"before": siblings, "after": result.table}.items():
        women, men = (ages for _, ages in people.groupby("sex")["age"])
        expected = {
            "n_female": len(women),
            "n_male": len(men),
            "mean_female": women.mean(),
            "mean_male": men.mean(),
            "difference": (women.mean() - men.mean()) / spread,
            "p": stats.ttest_ind(women, men, equal_var=False).pvalue,
        }
        assert balance.loc[stage].drop("column").to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "sex"}, "use `exact`"),
        ({"on": "age", "split": "400,2"}, r"must sum to at most the \d+ people who can be matched"),
        ({"on": "age", "split": "0.6,0.6"}, "give shares"),
        ({"on": "age", "split": "41,20"}, "head counts that are even"),
        ({"on": "age", "split": "0.999,0.001"}, "leaves a sample empty"),
        ({"on": "age", "caliper": "age=0"}, "No pair"),
        ({"on": "age", "caliper": "age=near"}, "write age=3"),
        ({"on": "age", "caliper": "height=2"}, "no such column"),
        ({}, "`on` or `exact`"),
    ],
)
def test_mistakes(siblings, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        neurotrait.match(siblings, target="sex", out=tmp_path / "matched.tsv", **options)


# Balance


def bound_on_balanced_pairs(values, labels):
    """Return the most pairs that could be balanced if people could be partly kept.

    The variables of this linear program are the share of each person that stays.
    """
    signs = np.where(labels, 1, -1)
    # Multiplied by the variables, these give the number of pairs, and each column's summed gap.
    pair_count = labels.astype(float)
    summed_gaps = signs * (values / np.sqrt(pooled_variance(values, labels))).T
    excess = np.vstack([summed_gaps, -summed_gaps]) - LIMIT * pair_count
    solution = optimize.linprog(
        -pair_count, A_ub=excess, b_ub=np.zeros(len(excess)), A_eq=[signs], b_eq=[0], bounds=(0, 1)
    )
    return -solution.fun


@pytest.mark.parametrize(
    ("n_columns", "shift", "case_share"), [(1, 0.5, 0.5), (1, 2, 0.5), (2, 1, 0.3), (10, 0.3, 0.5)]
)
def test_classes_end_balanced_with_nearly_the_most_pairs(match, n_columns, shift, case_share):
    values, labels = shifted_classes(300, n_columns, shift, case_share)
    result = match(values, labels)
    assert largest_difference(result.table) <= LIMIT
    assert result.balance.query("stage == 'after'")["difference"].abs().max() <= LIMIT
    assert len(result.table) / 2 >= 0.9 * bound_on_balanced_pairs(values, labels)
    assert len(result.table) + len(result.excluded) == 300
    assert "their pair was dropped to balance the classes" in set(result.excluded["reason"])

    # Those who stay are paired as well as they can be.
    pairs = result.table["participant_id"].to_numpy(int).reshape(-1, 2)
    cases, controls = pairs.T
    scaled = values / values.std(0)
    cost = spatial.distance.cdist(scaled[cases], scaled[controls])
    assert np.trace(cost) == pytest.approx(cost[optimize.linear_sum_assignment(cost)].sum())


def test_pairs_within_calipers_and_strata_are_balanced(match):
    table = match(*shifted_classes(300, 3, 0.4), caliper="x0=1", exact="site").table
    assert largest_difference(table) <= LIMIT
    assert_pairs_keep_to_site_and_caliper(table, "x0", 1)
    assert len(table) > 180


def sizes_of_balanced_samples(table):
    """Assert that the samples are balanced, each and together. Return their numbers of people."""
    assert largest_difference(table) <= LIMIT
    for _, people in table.groupby("sample"):
        assert largest_difference(people) <= LIMIT
        assert (people.groupby("pair")["ill"].nunique() == 2).all()
    return table.groupby("sample").size().tolist()


@pytest.mark.parametrize(("split", "sizes"), [("60,20,20", [60, 20, 20]), ("160,50", [160, 50])])
def test_samples_of_given_sizes_are_balanced(match, split, sizes):
    table = match(*shifted_classes(300, 3, 0.4), split=split).table
    assert sizes_of_balanced_samples(table) == sizes


def test_samples_of_given_shares_are_balanced(match):
    result = match(*shifted_classes(300, 3, 0.4), split="0.5,0.3,0.1")
    n_dealt = (
        300 - (result.excluded["reason"] == "their pair was dropped to balance the classes").sum()
    )
    expected = n_dealt * np.array([0.5, 0.3, 0.1])
    assert sizes_of_balanced_samples(result.table) == pytest.approx(expected, abs=2)


def test_the_limit_can_be_lifted_or_lowered(match):
    values, labels = shifted_classes(200, 2, 0.5)
    assert len(match(values, labels, max_difference=np.inf).table) == 200
    assert largest_difference(match(values, labels, max_difference=0.02).table) <= 0.02


def test_classes_that_are_alike_lose_nobody(match):
    values, labels = shifted_classes(200, 2, 0)
    values[~labels] = values[labels] + 0.05
    result = match(values, labels)
    assert len(result.table) == 200
    assert result.notes == []


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [
        (8, {}, "differ in x0, and among 100 pairs no sample was found"),
        (2, {"split": "100,60"}, "at most the .* who can be matched with the classes within 0.1"),
        (0, {"split": ",".join(["2"] * 95)}, "no way was found to divide"),
        (0, {"max_difference": 0}, "must be above 0"),
    ],
)
def test_what_cannot_be_balanced_is_refused(match, shift, options, message):
    with pytest.raises(InputError, match=message):
        match(*shifted_classes(200, 1, shift), **options)


def test_a_column_that_only_the_class_decides_is_refused(match):
    labels = np.arange(40) < 20
    with pytest.raises(InputError, match="no sample was found"):
        match(np.where(labels, 2.0625, 2)[:, None], labels)


def test_real_patients_who_moved_more_are_balanced(data, tmp_path):
    options = {"target": "diagnosis", "on": ["age", "mean_fd"], "exact": "site"}
    result = neurotrait.match(data / "fmri/abide/participants.tsv", out=tmp_path / "m", **options)
    assert largest_difference(result.table, "diagnosis") <= LIMIT
    assert len(result.table) / 2 > 440  # of 465 that the sites allow


# Small samples


def most_balanced_pairs(values, labels, aim):
    """Try all subsets of two equally large classes. Return the most pairs within `aim`."""
    n_in_class = labels.sum()
    variance_before = pooled_variance(values, labels)
    for n_pairs in range(n_in_class, 1, -1):
        subsets = np.array(list(combinations(range(n_in_class), n_pairs)))
        # These broadcast to (subsets of cases, subsets of controls, people, columns).
        cases = values[labels][subsets][:, None]
        controls = values[~labels][subsets][None]
        variance = (cases.var(2, ddof=1) + controls.var(2, ddof=1)) / 2
        spread = np.sqrt(np.minimum(variance, variance_before))
        differences = np.abs(cases.mean(2) - controls.mean(2)) / spread
        if (differences <= aim).all(2).any():
            return n_pairs
    return 0


@pytest.mark.parametrize("seed", range(3))
def test_small_samples_keep_nearly_as_many_as_an_exhaustive_search(match, seed):
    values, labels = shifted_classes(20, 3, 0, seed=seed)
    table = match(values, labels).table
    assert largest_difference(table) <= LIMIT
    best = most_balanced_pairs(values, labels, aim=0.98 * LIMIT)
    assert 2 <= best < 10  # so that there is something to search for
    assert len(table) // 2 >= best - 1


def test_the_search_of_a_small_sample_keeps_to_calipers_and_strata(match):
    with mock.patch.object(search, "search_balanced", wraps=search.search_balanced) as searching:
        table = match(*shifted_classes(40, 3, 0), caliper="x0=1", exact="site").table
    assert searching.called
    assert largest_difference(table) <= LIMIT
    assert_pairs_keep_to_site_and_caliper(table, "x0", 1)
