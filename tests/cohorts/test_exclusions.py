"""Exclusions are counted by class, and called uneven only when they clearly are."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from neurotrait.cohorts.exclusions import Uneven, _chance_of_so_many, count_by_class, uneven_classes


def test_every_column_of_classes_is_counted_whatever_its_spellings():
    people = pd.DataFrame(
        {
            "participant_id": list("abcdef"),
            "sex": ["F", "f", "female", "M", "M", None],
            "age": list("123456"),
            "site": list("uvwxyz"),
        },
        dtype="str",
    )
    counts = count_by_class(people, kept=["a", "d", "e"], with_file=list("abdef"))
    assert list(counts["column"].unique()) == ["sex", "site"]
    by_sex = counts[counts["column"] == "sex"].drop(columns="column").fillna("n/a")
    assert by_sex.to_numpy().tolist() == [["F", 1, 1, 1], ["M", 2, 0, 0], ["n/a", 0, 1, 0]]


def test_the_tail_is_that_of_fishers_test():
    expected = fisher_exact([[7, 23], [3, 67]], alternative="greater").pvalue
    assert _chance_of_so_many(Uneven("dx", "ill", 7, 30, 3, 70)) == pytest.approx(expected)


def test_only_planted_losses_are_uneven():
    rng = np.random.default_rng(0)

    def uneven(*shares):
        n_excluded = rng.binomial(60, shares)
        counts = {"column": "site", "level": list("abcd"), "n_excluded": n_excluded}
        found = uneven_classes(pd.DataFrame(counts).assign(n_kept=60 - n_excluded))
        return [losses.level for losses in found]

    assert np.mean([bool(uneven(0.15, 0.15, 0.15, 0.15)) for _ in range(200)]) <= 0.05
    assert uneven(0.05, 0.05, 0.4, 0.05) == ["c"]


def test_many_sites_do_not_hide_an_uneven_diagnosis():
    rows = [("site", f"site {number}", 22, 4) for number in range(20)]
    rows += [("dx", "ill", 207, 48), ("dx", "well", 236, 27)]
    counts = pd.DataFrame(rows, columns=["column", "level", "n_kept", "n_excluded"])
    assert [losses.level for losses in uneven_classes(counts)] == ["ill"]
