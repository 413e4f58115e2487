"""Time `match` on large tables, up to its limit, and measure how near its pairs are to the best.

Prints the rows of a Markdown table. On Linux each command runs under a 2 GB limit on its memory.
With --gap, prints how pairing in blocks compares with SciPy's exact solver instead.
"""

import argparse
import resource
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import common  # first, as it limits the threads
import numpy as np
import pandas as pd

from neurotrait.matching import pairing

MEMORY = 2_000_000_000


@dataclass(frozen=True)
class Case:
    """Simulated people whose classes differ by half a standard deviation in age."""

    people: int = 50_000
    columns: int = 2
    """How many columns to match on; the first is age."""
    share: float = 0.5
    """The share of cases."""
    whole_years: bool = False
    sites: int = 1
    options: dict = field(default_factory=dict)

    def table(self, people):
        rng = np.random.default_rng(0)
        is_case = rng.random(people) < self.share
        age = rng.normal(50, 10, people) + 5 * is_case
        columns = {
            "group": np.where(is_case, "case", "control"),
            "site": rng.integers(self.sites, size=people),
            "age": age.round(0 if self.whole_years else 3),
        }
        for number in range(1, self.columns):
            columns[f"x{number}"] = rng.standard_normal(people).round(4)
        return pd.DataFrame(columns).rename_axis("participant_id")

    def matched_on(self, table):
        return tuple(table.columns[2 : 2 + self.columns])


CASES = {
    "two columns, caliper 0.2": Case(people=40_000, options={"caliper": "0.2"}),
    "two columns, caliper on age": Case(options={"caliper": "age=3"}),
    "two columns, no caliper": Case(),
    "one column": Case(columns=1),
    "whole years": Case(columns=1, whole_years=True),
    "whole years, caliper 0": Case(columns=1, whole_years=True, options={"caliper": "age=0"}),
    "only exact": Case(columns=0, sites=2),
    "8 sites": Case(sites=8),
    "20,000 strata, head counts": Case(sites=20_000, options={"split": "6000,4000"}),
    "1 case in 100": Case(share=0.01),
    "1 case in 5": Case(share=0.2),
    "10 columns": Case(columns=10),
    "50 columns, caliper 2.5": Case(columns=50, options={"caliper": "2.5"}),
    "shares": Case(options={"split": "0.6,0.3,0.1"}),
    "small head counts": Case(options={"split": "434,310"}),
    "large head counts": Case(options={"split": "30000,12000"}),
}


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(name, case, folder):
    table, out = case.table(case.people), folder / "matched.tsv"
    table.to_csv(folder / "people.csv")
    options = {"target": "group", "out": out, "overwrite": True, **case.options}
    if case.columns:
        options["on"] = case.matched_on(table)
    if case.sites > 1:
        options["exact"] = "site"
    start = processor_seconds()
    gigabytes = common.command("match", folder / "people.csv", **options)[1]
    seconds = processor_seconds() - start
    matched = pd.read_csv(out, sep="\t")
    ages = matched.groupby("group")["age"]
    difference = abs(ages.mean().diff().iloc[-1]) / np.sqrt(ages.var().mean())
    cells = [name, f"{case.people:,}", common.figure(seconds), common.figure(gigabytes)]
    return [*cells, f"{len(matched) // 2:,}", f"{difference:.3f}"]


def measure_gap(name, case, people):
    """Pair one stratum both ways. Distances are compared at the same number of pairs."""
    table = case.table(people)
    values = table[list(case.matched_on(table))].to_numpy()
    column, _, width = case.options.get("caliper", "inf").rpartition("=")
    calipers = float(width) * values.std(0)
    if column:
        calipers = np.array([float(width), *[np.inf] * (case.columns - 1)])
    problem = values, (table["group"] == "case").to_numpy(), np.zeros(people), calipers
    with mock.patch.object(pairing, "_MOST_WORK", 0):
        found = pairing.optimal_pairs(*problem)[1]
    with mock.patch.multiple(pairing, _MOST_WORK=1e30, _MOST_DISTANCES=1e30):
        best = pairing.optimal_pairs(*problem)[1]
        fewer = 1 - len(found) / len(best)
        if fewer:
            best = pairing.optimal_pairs(*problem, len(found))[1]
    longer = found.sum() / best.sum() - 1 if best.any() else found.sum()
    return [name, f"{people:,}", f"{fewer:.2%}", f"{longer:.2%}"]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {'; '.join(CASES)}")
    parser.add_argument("--gap", type=int, metavar="PEOPLE", help="such as 12000")
    options = parser.parse_args()
    cases = {name: CASES[name] for name in options.cases or CASES}
    if options.gap:
        print("| Case | People | Fewer pairs | More distance |\n|---|---|---|---|")
        for name, case in cases.items():
            if case.sites == 1 and "split" not in case.options:
                print_row(measure_gap(name, case, options.gap))
        return
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    print("| Case | People | CPU, s | Peak GB | Pairs | Difference in age |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            print_row(time_command(name, case, Path(folder)))


if __name__ == "__main__":
    main()
