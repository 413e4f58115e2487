"""Measure the error rate of every p-value and interval, and the power of the tests.

A false-positive rate is a fault if its lower bound, Bonferroni-adjusted over all rates, exceeds 5%.
Coverage is a fault under 93%, and so is a default study with under 90% of the power that the best
manual options have. The exit status is 1 if there is any.
"""

import argparse
import sys
import zlib
from functools import partial
from typing import NamedTuple

import common  # noqa: F401  (first, as it limits the threads)
import loky
import null_head_maps
import null_studies
import null_verdicts
import numpy as np
import pandas as pd
from outcomes import DEFAULT, Finding, Interval
from scipy import stats

DESIGNS = null_studies.DESIGNS | null_head_maps.DESIGNS | null_verdicts.DESIGNS

FALSE_POSITIVES = "false positives"
COVERAGE = "coverage"
POWER = "power"


_MOST_FALSE_POSITIVES = 0.05
_LEAST_COVERAGE = 0.93
_LEAST_SHARE_OF_POWER = 0.9
_RISK_OF_FALSE_FAULT = 0.05


class Tally(NamedTuple):
    """In how many of a design's studies a finding was made, or an interval covered."""

    design: str
    outcome: str
    kind: str
    n_hits: int
    n_studies: int


def run_study(design, number):
    """Run one of a design's studies, which is the same on every machine and in any order."""
    seed_of_design = zlib.crc32(design.encode())
    return DESIGNS[design](np.random.default_rng([seed_of_design, number]))


def calibrate(designs, n_studies, map_function=map):
    """Yield a `Tally` for each outcome of each design."""
    for design in designs:
        studies = list(map_function(partial(run_study, design), range(n_studies)))
        for name in studies[0]:
            outcomes = [study[name] for study in studies]
            if isinstance(outcomes[0], Finding):
                kind = POWER if outcomes[0].is_true else FALSE_POSITIVES
                n_hits = sum(finding.is_made for finding in outcomes)
            else:
                kind = COVERAGE
                n_hits = _count_covering(outcomes)
            yield Tally(design, name, kind, n_hits, n_studies)


def _count_covering(intervals):
    """Count the studies whose interval covers the mean score. Of several, the worst counts."""
    by_study = np.reshape(intervals, (len(intervals), -1, len(Interval._fields)))
    value, low, high = by_study.T  # each is (a study's intervals, studies)
    mean = value.mean(1, keepdims=True)
    covers = (low <= mean) & (mean <= high)
    return covers.sum(1).min()


def judge(tallies):
    """Return the tallies as a table, with the columns `rate`, `low`, `high` and `fault`."""
    table = pd.DataFrame(tallies)
    table["rate"] = table["n_hits"] / table["n_studies"]
    tests = list(map(stats.binomtest, table["n_hits"], table["n_studies"]))
    table[["low", "high"]] = [tuple(test.proportion_ci()) for test in tests]

    is_used = ~(table["design"] + table["outcome"]).str.contains("not used")
    is_error_rate = is_used & (table["kind"] == FALSE_POSITIVES)
    # The bound is one-sided, so the two-sided interval takes twice the risk.
    confidence = 1 - 2 * _RISK_OF_FALSE_FAULT / max(1, is_error_rate.sum())
    bounds = np.array([test.proportion_ci(confidence).low for test in tests])
    errs_too_often = is_error_rate & (bounds > _MOST_FALSE_POSITIVES)
    covers_too_rarely = (table["kind"] == COVERAGE) & (table["rate"] < _LEAST_COVERAGE)
    best = table.groupby("design")["rate"].transform("max")
    lacks_power = (table["outcome"] == DEFAULT) & (table["rate"] < _LEAST_SHARE_OF_POWER * best)
    table["fault"] = errs_too_often | covers_too_rarely | lacks_power
    return table


def _print_tables(table):
    for kind, rows in table.groupby("kind", sort=False):
        print(f"\n| Design | Outcome | {kind.capitalize()}, % (95% interval) |\n|---|---|---|")
        for row in rows.itertuples():
            rate = f"{100 * row.rate:.1f} ({100 * row.low:.1f}-{100 * row.high:.1f})"
            if row.fault:
                rate += " **fault**"
            print(f"| {row.design} | {row.outcome} | {rate} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the designs whose names hold any of these")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    designs = list(DESIGNS)
    if options.only:
        designs = [name for name in designs if any(part in name for part in options.only)]

    pool = loky.get_reusable_executor(options.jobs)
    tallies = []
    for tally in calibrate(designs, options.studies, partial(pool.map, chunksize=10)):
        print(*tally, file=sys.stderr)
        tallies.append(tally)
    table = judge(tallies)
    _print_tables(table)
    print(f"\n{options.studies} studies of each design; faults: {table['fault'].sum()}.")
    return int(table["fault"].any())


if __name__ == "__main__":
    sys.exit(main())
