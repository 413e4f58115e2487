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

# A child's own peak would include this process's, so a small one in between measures it.
_CAPPED = """
import resource, subprocess, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
done = subprocess.run([sys.executable, "-m", "neurotrait", *sys.argv[1:]], capture_output=True)
print(done.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
print(done.stderr.decode())
"""


def measure(work, *arguments, refusal=None):
    """Run a command, which must succeed, or else stop with a message that holds `refusal`."""
    start = time.perf_counter()
    line = [sys.executable, "-c", _CAPPED, *map(str, arguments)]
    output = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds = time.perf_counter() - start
    code, peak, *words = output.split()
    message = " ".join(words)
    if refusal is None:
        outcome = "done" if code == "0" else f"FAILED: {message[-300:]}"
    else:
        outcome = "refused" if refusal in message else f"NOT REFUSED: {message[-300:]}"
    gigabytes = int(peak) / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return f"| {work} | {common.figure(seconds)} | {common.figure(gigabytes)} | {outcome} |"


def prepare(work, folder, *options, table="people.tsv", refusal=None):
    shutil.rmtree(folder / "cohort", ignore_errors=True)
    places = [folder / "in", "--participants", folder / table, "--out", folder / "cohort"]
    return measure(f"`fmri prepare`, {work}", "fmri", "prepare", *places, *options, refusal=refusal)


def write_people(folder, count):
    (folder / "in").mkdir()
    ids = [f"sub-{number:05}" for number in range(count)]
    (folder / "people.tsv").write_text("\n".join(["participant_id", *ids]) + "\n")
    return ids


def write_matrices(folder, n_people, n_parcels):
    rng = np.random.default_rng(0)
    networks = rng.standard_normal((7, n_parcels))
    for id_ in write_people(folder, n_people):
        series = rng.standard_normal((60, 7)) @ networks + 3 * rng.standard_normal((60, n_parcels))
        np.save(folder / "in" / f"{id_}.npy", np.corrcoef(series.T).astype(np.float32))


def write_table(path, n_rows, n_columns, n_continuous=0):
    """Write ids, sex, age, some columns whose values all differ, and answers from 0 to 9."""
    rng = np.random.default_rng(0)
    n_answers = n_columns - 3 - n_continuous
    with path.open("w") as file:
        names = ["participant_id", "sex", "age", *(f"c{i}" for i in range(n_columns - 3))]
        print(*names, sep="\t", file=file)
        for row in range(n_rows):
            cells = [f"sub-{row:05}", "FM"[row % 2], 20 + row % 61]
            cells += rng.random(n_continuous).tolist() + rng.integers(10, size=n_answers).tolist()
            file.write("\t".join(map(str, cells)) + "\n")


def many_people(folder):
    write_matrices(folder, 30_000, 20)
    yield prepare("30,000 matrices of 20 parcels", folder)


def large_atlas(folder):
    write_matrices(folder, 3000, 400)
    yield prepare("3,000 matrices of 400 parcels", folder)


def large_table(folder):
    write_matrices(folder, 10_000, 10)
    write_table(folder / "large.tsv", 40_000, 2000)
    yield prepare("a table of 40,000 by 2,000", folder, table="large.tsv", refusal="the limit is")
    n_rows, n_columns = 10_000, MAX_CELLS // 10_000
    write_table(folder / "large.tsv", n_rows, n_columns, MAX_DIFFERENT_VALUES // n_rows - 2)
    work = f"a table of {n_rows:,} by {n_columns:,} with {MAX_DIFFERENT_VALUES:,} different values"
    yield prepare(work, folder, table="large.tsv")
    options = ["--target", "sex", "--on", "age", "--out", folder / "matched.tsv"]
    yield measure(f"`match`, {work}", "match", folder / "large.tsv", *options)


def large_arrays(folder):
    rng = np.random.default_rng(0)
    ids = write_people(folder, 2)
    kinds = {
        "series of 50,000 by 1,000": lambda: rng.standard_normal((50_000, 1000)),
        "matrices of 5,000 parcels": lambda: np.corrcoef(rng.standard_normal((5000, 60))),
    }
    writers = {
        ".npy": np.save,
        ".mat": lambda path, values: savemat(path, {"values": values}),
        ".txt": lambda path, values: np.savetxt(path, values[:26_000], "%.4f"),  # under 200 MB
    }
    for kind, simulate in kinds.items():
        for suffix, write in writers.items():
            for id_ in ids:
                write(folder / "in" / f"{id_}{suffix}", simulate())
            work = kind.replace("50,000", "26,000") if suffix == ".txt" else kind
            yield prepare(f"two {work} as {suffix}", folder)
            for id_ in ids:
                (folder / "in" / f"{id_}{suffix}").unlink()


CASES = {case.__name__: case for case in (many_people, large_atlas, large_table, large_arrays)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    options = parser.parse_args()
    print("| Work | Seconds | Peak GB | Outcome |\n|---|---|---|---|")
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for row in CASES[case](Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
