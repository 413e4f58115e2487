"""Time `match` on large tables, up to its limit, and measure how near its pairs are to the best.

Prints the rows of a Markdown table. On Linux each command runs under a 2 GB limit on its memory.
With --gap, prints how pairing in blocks compares with SciPy's exact solver instead.
"""

import argparse
import resource
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import common  # first, as it limits the threads
import numpy as np
import pandas as pd

from neurotrait.matching import pairing


@dataclass(frozen=True)
class Case:
    """Simulated people whose classes differ by half a standard deviation in age."""

    n_people: int = 50_000
    n_columns: int = 2
    """How many columns to match on; the first is age."""
    share_of_cases: float = 0.5
    whole_years: bool = False
    n_sites: int = 1
    caliper: str | None = None
    split: str | None = None

    @property
    def on(self):
        """The columns to match on."""
        if not self.n_columns:
            return []
        return ["age", *(f"x{number}" for number in range(1, self.n_columns))]

    def table(self, n_people):
        """Simulate so many people."""
        rng = np.random.default_rng(0)
        is_case = rng.random(n_people) < self.share_of_cases
        age = rng.normal(np.where(is_case, 55, 50), 10)
        columns = {
            "group": np.where(is_case, "case", "control"),
            "site": rng.integers(self.n_sites, size=n_people),
            "age": age.round(0 if self.whole_years else 3),
        }
        for name in self.on[1:]:
            columns[name] = rng.standard_normal(n_people).round(4)
        return pd.DataFrame(columns).rename_axis("participant_id")

    def options(self):
        """Return the options of `match` that this case sets."""
        options = {
            "on": tuple(self.on),
            "exact": "site" if self.n_sites > 1 else None,
            "caliper": self.caliper,
            "split": self.split,
        }
        return {name: value for name, value in options.items() if value}

    def calipers(self, values):
        """Return the widest gap within a pair for each column of (people, columns) values."""
        if self.caliper is None:
            return np.full(self.n_columns, np.inf)
        name, _, width = self.caliper.rpartition("=")
        if name:
            return np.where(np.array(self.on) == name, float(width), np.inf)
        return float(width) * values.std(0)


CASES = {
    "two columns, caliper 0.2": Case(n_people=40_000, caliper="0.2"),
    "two columns, caliper on age": Case(caliper="age=3"),
    "two columns, no caliper": Case(),
    "one column": Case(n_columns=1),
    "whole years": Case(n_columns=1, whole_years=True),
    "whole years, caliper 0": Case(n_columns=1, whole_years=True, caliper="age=0"),
    "only exact": Case(n_columns=0, n_sites=2),
    "8 sites": Case(n_sites=8),
    "20,000 strata, head counts": Case(n_sites=20_000, split="6000,4000"),
    "1 case in 100": Case(share_of_cases=0.01),
    "1 case in 5": Case(share_of_cases=0.2),
    "10 columns": Case(n_columns=10),
    "50 columns, caliper 2.5": Case(n_columns=50, caliper="2.5"),
    "shares": Case(split="0.6,0.3,0.1"),
    "small head counts": Case(split="434,310"),
    "large head counts": Case(split="30000,12000"),
}


def processor_seconds():
    """Return the processor time of all finished child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(name, case, folder):
    """Return a row of the command's cost, its number of pairs, and their difference in age."""
    table, out = folder / "people.csv", folder / "matched.tsv"
    case.table(case.n_people).to_csv(table)
    start = processor_seconds()
    cost = common.run_command(
        "match", table, target="group", out=out, overwrite=True, **case.options()
    )
    seconds = processor_seconds() - start
    matched = pd.read_csv(out, sep="\t")
    ages = matched.groupby("group")["age"]
    difference = np.ptp(ages.mean().to_numpy()) / np.sqrt(ages.var().mean())
    return [
        name,
        f"{case.n_people:,}",
        common.figure(seconds),
        common.figure(cost.gigabytes),
        f"{len(matched) // 2:,}",
        f"{difference:.3f}",
    ]


def measure_gap(name, case, n_people):
    """Pair one stratum both ways. Distances are compared at the same number of pairs."""
    table = case.table(n_people)
    values = table[case.on].to_numpy()
    labels = (table["group"] == "case").to_numpy()
    one_stratum = np.zeros(n_people)
    pair = partial(pairing.optimal_pairs, values, labels, one_stratum, case.calipers(values))
    with mock.patch.object(pairing, "_MOST_WORK", 0):
        _, in_blocks = pair()
    with mock.patch.multiple(pairing, _MOST_WORK=1e30, _MOST_DISTANCES=1e30):
        _, exact = pair()
        fewer = 1 - len(in_blocks) / len(exact)
        if fewer:
            _, exact = pair(most=len(in_blocks))
    longer = in_blocks.sum() / exact.sum() - 1 if exact.any() else in_blocks.sum()
    return [name, f"{n_people:,}", f"{fewer:.2%}", f"{longer:.2%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {'; '.join(CASES)}")
    parser.add_argument("--gap", type=int, metavar="PEOPLE", help="such as 12000")
    options = parser.parse_args()
    cases = {name: CASES[name] for name in options.cases or CASES}
    if options.gap:
        common.print_header(["Case", "People", "Fewer pairs", "More distance"])
        for name, case in cases.items():
            if case.n_sites == 1 and case.split is None:
                common.print_row(measure_gap(name, case, options.gap))
        return
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (common.MEMORY_CAP, common.MEMORY_CAP))
    common.print_header(["Case", "People", "CPU, s", "Peak GB", "Pairs", "Difference in age"])
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            common.print_row(time_command(name, case, Path(folder)))


if __name__ == "__main__":
    main()
