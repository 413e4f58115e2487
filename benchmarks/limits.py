"""Run commands on input at the limits in docs/inputs.md, and print their time and peak memory.

Prints the rows of a Markdown table. On Linux each command runs under a cap of 2 GB of address
space, so a row that needs more fails. Needs 6 GB of temporary disk space.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common  # first, as it limits the threads
import numpy as np
from scipy.io import savemat

from neurotrait.tables.cells import MAX_DIFFERENT_VALUES
from neurotrait.tables.delimited import MAX_CELLS

_SHOWN_CHARACTERS = 300
_MOST_ROWS_AS_TEXT = 26_000
"""So many rows of 1,000 numbers stay under the limit of 200 MB."""

# A child's peak memory would include this process's, so a small one in between measures it.
_RUN_CAPPED = f"""
import resource, subprocess, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, ({common.MEMORY_CAP}, {common.MEMORY_CAP}))
done = subprocess.run([sys.executable, "-m", "neurotrait", *sys.argv[1:]], capture_output=True)
print(done.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
print(done.stderr.decode())
"""


def measure(work, arguments, refusal=None):
    """Run a command, and return its row. It must succeed, or else stop with the words `refusal`."""
    line = [sys.executable, "-c", _RUN_CAPPED, *map(str, arguments)]
    start = time.perf_counter()
    output = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds = time.perf_counter() - start
    status, max_rss, *words = output.split()
    message = " ".join(words)
    ending = message[-_SHOWN_CHARACTERS:]
    if refusal is None:
        outcome = "done" if status == "0" else f"FAILED: {ending}"
    else:
        outcome = "refused" if refusal in message else f"NOT REFUSED: {ending}"
    return [work, common.figure(seconds), common.figure(common.gigabytes_of(int(max_rss))), outcome]


def prepare(work, folder, table="people.tsv", refusal=None):
    """Measure `fmri prepare` on the files in the folder `in`."""
    shutil.rmtree(folder / "cohort", ignore_errors=True)
    options = ["--participants", folder / table, "--out", folder / "cohort"]
    return measure(f"`fmri prepare`, {work}", ["fmri", "prepare", folder / "in", *options], refusal)


def write_people(folder, n_people):
    """Write a table of ids and make the folder for their files. Return the ids."""
    (folder / "in").mkdir()
    ids = [f"sub-{number:05}" for number in range(n_people)]
    (folder / "people.tsv").write_text("\n".join(["participant_id", *ids]) + "\n")
    return ids


def write_matrices(folder, n_people, n_parcels):
    """Write people, and each one's correlations among parcels that share a few networks."""
    n_volumes, n_networks = 60, 7
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((n_networks, n_parcels))
    for person in write_people(folder, n_people):
        shared = rng.standard_normal((n_volumes, n_networks)) @ loadings
        series = shared + 3 * rng.standard_normal((n_volumes, n_parcels))
        np.save(folder / "in" / f"{person}.npy", np.corrcoef(series.T).astype(np.float32))


def write_table(path, n_rows, n_columns, n_continuous=0):
    """Write ids, sex, age, some columns whose values all differ, and answers from 0 to 9."""
    rng = np.random.default_rng(0)
    names = ["participant_id", "sex", "age"]
    n_further = n_columns - len(names)
    names += [f"c{index}" for index in range(n_further)]
    with path.open("w") as file:
        file.write("\t".join(names) + "\n")
        for row in range(n_rows):
            sex = "M" if row % 2 else "F"
            cells = [f"sub-{row:05}", sex, 20 + row % 61]
            cells += rng.random(n_continuous).tolist()
            cells += rng.integers(10, size=n_further - n_continuous).tolist()
            file.write("\t".join(map(str, cells)) + "\n")


def write_array(path, values):
    """Write an array in the format that the path's suffix names."""
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".mat":
        savemat(path, {"values": values})
    else:
        np.savetxt(path, values[:_MOST_ROWS_AS_TEXT], "%.4f")


# Each case takes an empty folder, and yields rows.


def many_people(folder):
    """Many small files."""
    write_matrices(folder, 30_000, 20)
    yield prepare("30,000 matrices of 20 parcels", folder)


def large_atlas(folder):
    """A cohort that is about as large as the cap."""
    write_matrices(folder, 3000, 400)
    yield prepare("3,000 matrices of 400 parcels", folder)


def large_table(folder):
    """A participants table far beyond the limits, and one just within them."""
    table = folder / "large.tsv"
    n_people = 10_000
    write_matrices(folder, n_people, 10)
    write_table(table, 40_000, 2000)
    yield prepare("a table of 40,000 by 2,000", folder, table.name, refusal="the limit is")

    n_columns = MAX_CELLS // n_people
    # Two columns' worth of values are left for the ids, the ages and the answers.
    write_table(table, n_people, n_columns, n_continuous=MAX_DIFFERENT_VALUES // n_people - 2)
    work = (
        f"a table of {n_people:,} by {n_columns:,} with {MAX_DIFFERENT_VALUES:,} different values"
    )
    yield prepare(work, folder, table.name)
    options = ["--target", "sex", "--on", "age", "--out", folder / "matched.tsv"]
    yield measure(f"`match`, {work}", ["match", table, *options])


def large_arrays(folder):
    """The largest series and matrices, in each format."""
    rng = np.random.default_rng(0)
    ids = write_people(folder, 2)
    suffixes = (".npy", ".mat", ".txt")

    def prepare_two(work, suffix, simulate):
        paths = [folder / "in" / f"{person}{suffix}" for person in ids]
        for path in paths:
            write_array(path, simulate())
        row = prepare(f"two {work} as {suffix}", folder)
        for path in paths:
            path.unlink()
        return row

    def series():
        return rng.standard_normal((50_000, 1000))

    def matrix():
        return np.corrcoef(rng.standard_normal((5000, 60)))

    for suffix in suffixes:
        n_volumes = _MOST_ROWS_AS_TEXT if suffix == ".txt" else 50_000
        yield prepare_two(f"series of {n_volumes:,} by 1,000", suffix, series)
    for suffix in suffixes:
        yield prepare_two("matrices of 5,000 parcels", suffix, matrix)


CASES = {case.__name__: case for case in (many_people, large_atlas, large_table, large_arrays)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    options = parser.parse_args()
    common.print_header(["Work", "Seconds", "Peak GB", "Outcome"])
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for row in CASES[case](Path(folder)):
                common.print_row(row)


if __name__ == "__main__":
    main()
