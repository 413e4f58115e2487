"""The whole `fmri study` command against the same fits by LibSVM on precomputed kernels.

LibSVM would take hours, so it is timed on a sample of the fits, and its kernels are not charged.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import common  # first, as it limits the threads
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import neurotrait
from neurotrait.simulation import signals


def simulate(folder, n_people, n_parcels):
    rng = np.random.default_rng(0)
    table = signals.people(n_people, rng)
    (folder / "raw").mkdir()
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        strength = 0.1 * (group == "planted")
        series = signals.parcel_series(
            rng.integers(250, 300), n_parcels, range(0, n_parcels, 4), strength, rng
        )
        np.save(folder / "raw" / f"{id_}.npy", series)
    table.to_csv(folder / "people.csv", index=False)
    return neurotrait.fmri.prepare(
        folder / "raw", participants=folder / "people.csv", out=folder / "cohort"
    )


def libsvm_seconds(cohort, study, tuned, samples):
    """Return LibSVM's mean time for one parcel, fold and labelling, and its agreement with us."""
    rng, predictions = np.random.default_rng(0), study.predictions
    rows = cohort.participants["participant_id"].isin(predictions["participant_id"]).to_numpy()
    seconds, agreement = [], []
    for label in rng.choice(predictions["parcel"].unique(), samples):
        own = predictions[predictions["parcel"] == label]
        features = np.delete(cohort.array("connectomes")[label - 1][rows], label - 1, axis=1)
        folds, labels = (
            own["fold"].to_numpy(),
            (own["truth"] == study.summary["positive"]).to_numpy(),
        )
        test = folds == rng.integers(1, 11)
        fits = [(~test, test, 1, 1)]
        if tuned:
            inner = [np.isin(folds, part) for part in np.unique(folds[~test]).reshape(3, 3)]
            grid = product(inner, [1, 4, 16], [1 / 16, 1 / 4, 1])
            fits += [(~test & ~held, held, C, gamma) for held, C, gamma in grid]
        total, shuffles = 0.0, [rng.permutation(labels) for _ in range(3)]
        for train, held, C, gamma in fits:
            scaled = np.nan_to_num(
                StandardScaler().fit(features[train]).transform(features)
            ).astype(float)
            kernel = rbf_kernel(scaled, scaled[train], gamma=gamma / features.shape[1])
            kernels, model = (
                (kernel[train], kernel[held]),
                SVC(kernel="precomputed", C=C, class_weight="balanced"),
            )
            start = time.perf_counter()
            for shuffled in shuffles:
                model.fit(kernels[0], shuffled[train]).predict(kernels[1])
            total += (time.perf_counter() - start) / len(shuffles)
            if not tuned:
                theirs = model.fit(kernels[0], labels[train]).predict(kernels[1])
                agreement += list(theirs == (own["score"][held] > 0))
        seconds.append(total)
    return np.mean(seconds), np.mean(agreement) if agreement else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=434)
    parser.add_argument("--atlas-size", type=int, default=436)
    parser.add_argument("--permutations", type=int, default=1000)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--cohort", help="a prepared cohort to use instead of a simulated one")
    parser.add_argument("--target", default="group")
    options, others = parser.parse_known_args()  # the others, such as --parcels, go to the study
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.cohort:
            cohort = neurotrait.Cohort.open(options.cohort)
        else:
            cohort = simulate(folder, options.people, options.atlas_size)
        seconds, memory = common.command(
            *("fmri", "study", cohort.path, "--target", options.target, "--out", folder / "study"),
            *("--permutations", options.permutations, "--jobs", 1, "--device", "cpu", *others),
            *(() if options.tuned else ("--C", 1, "--gamma", "scale")),
        )
        study = neurotrait.Study.open(folder / "study")
        each, agreement = libsvm_seconds(cohort, study, options.tuned, 20 if options.tuned else 100)
        summary = study.summary
    count = summary["n_parcels"] * 10 * (options.permutations + 1)
    print(
        f"{summary['n_participants']} people, {summary['n_parcels']} parcels, {count:,} outer fits"
    )
    print(f"neurotrait: {seconds:.1f} s, {memory:.2f} GB")
    print(f"LibSVM: {1000 * each:.2f} ms each, {each * count:,.0f} s in all")
    print(f"speed-up: {each * count / seconds:.1f}x")
    if agreement is not None:
        print(f"equal predictions: {agreement:.2%}")


if __name__ == "__main__":
    main()
