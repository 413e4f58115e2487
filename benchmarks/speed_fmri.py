"""The fMRI features and matching. Each takes a size, a folder and a device, and yields rows."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product

import nibabel as nib
import numpy as np
import pandas as pd
from common import Row, both, command, fastest
from isal import igzip
from nilearn.connectome import ConnectivityMeasure
from nilearn.maskers import NiftiLabelsMasker
from scipy import optimize, sparse, spatial
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, PredefinedSplit, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import neurotrait
from neurotrait.fmri.atlas.voxels import values_at
from neurotrait.fmri.interpreting import literature
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.simulation import scans, signals
from neurotrait.storage.download import fetch

SHAPES = {"small": (80, 40), "paper": (434, 436), "large": (4340, 1000)}
FIXED = {"C": 1, "gamma": "scale"}
GRID = {"C": [1, 4, 16], "gamma": [1 / 16, 1 / 4, 1]}


def write_run(path, atlas, n_volumes, rng):
    """Write float32 volumes one by one, with noise outside the brain as in fMRIPrep's."""
    labels = np.asarray(atlas.dataobj).astype(int)
    series = signals.parcel_series(n_volumes, labels.max() + 1, [], 0, rng).astype(np.float32)
    header = nib.Nifti1Image(np.zeros((*labels.shape, 1), np.float32), atlas.affine).header
    header.set_data_shape((*labels.shape, n_volumes))
    header.set_data_offset(352)
    labels = labels.ravel("F")
    with igzip.open(path, "wb") as file:
        header.write_to(file)
        for row in series:
            noise = 10 * rng.standard_normal(labels.size, np.float32)
            file.write(np.where(labels > 0, noise + 1000 + 5 * row[labels], abs(noise)))


def prepare_scans(size, folder, device):
    runs, volumes = {"small": (1, 60), "paper": (1, 300), "large": (10, 300)}[size]
    raw, table, labels = folder / "scans", folder / "scanned.csv", folder / "atlas.nii.gz"
    atlas, rng = scans.template_atlas(436, step=1), np.random.default_rng()
    atlas.to_filename(labels)
    raw.mkdir()
    (people := signals.people(runs, rng)).to_csv(table, index=False)
    for id_ in people["participant_id"]:
        write_run(raw / f"{id_}.nii.gz", atlas, volumes, rng)
    options = {"participants": table, "atlas": labels, "confounds": "none", "jobs": 1}
    work = f"`fmri prepare`: {runs} x {volumes} gzipped 2 mm volumes"
    row = both(work, "fmri prepare", raw, out=folder / "extracted", api=size != "large", **options)
    masker = NiftiLabelsMasker(labels, standardize=None)
    row.peers["nilearn's means"] = runs * fastest(
        partial(masker.fit_transform, next(raw.iterdir())), 1
    )
    shutil.rmtree(raw)
    yield row


def simulate_series(size, folder):
    (n_people, n_parcels), rng = SHAPES[size], np.random.default_rng()
    table = signals.people(n_people, rng)
    (folder / "series").mkdir()
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        coupled, strength = range(0, n_parcels, 4), 0.1 * (group == "planted")
        series = signals.parcel_series(rng.integers(250, 300), n_parcels, coupled, strength, rng)
        np.save(folder / "series" / f"{id_}.npy", series.astype(np.float32))
    table.to_csv(folder / "people.csv", index=False)
    return {"participants": folder / "people.csv", "out": folder / "cohort"}


def prepare_series(size, folder, device):
    options, work = (
        simulate_series(size, folder),
        "`fmri prepare`: series of {:,} people x {:,} parcels",
    )
    row = both(
        work.format(*SHAPES[size]),
        "fmri prepare",
        folder / "series",
        api=size != "large",
        jobs=1,
        **options,
    )
    files = sorted((folder / "series").iterdir())[:80]
    measure = ConnectivityMeasure(EmpiricalCovariance(), kind="correlation")

    def peer():
        r = measure.fit_transform(list(map(np.load, files)))
        np.save(folder / "peer.npy", np.arctanh(r * 0.999999).astype(np.float32))

    row.peers["nilearn, with no checks or page,"] = fastest(peer, 2) * SHAPES[size][0] / len(files)
    shutil.rmtree(folder / "series")
    yield row


def cohort_in(size, folder):
    if not (folder / "cohort").exists():
        neurotrait.fmri.prepare(folder / "series", **simulate_series(size, folder))
    return neurotrait.Cohort.open(folder / "cohort")


def peers_of(cohort, study, tuned, samples):
    """Time a sample of the study's fits, and scale to all. LibSVM is not charged for kernels."""
    rng, predictions, libsvm, agreement = np.random.default_rng(), study.predictions, [], []
    for label in rng.choice(predictions["parcel"].unique(), samples):
        own = predictions[predictions["parcel"] == label]
        features = np.delete(cohort.array("connectomes")[label - 1], label - 1, axis=1).astype(
            float
        )
        folds, labels = own["fold"].to_numpy(), (own["truth"] == "planted").to_numpy()
        test, scale, total = folds == rng.integers(1, 11), 1 / features.shape[1], 0.0
        inner = [np.isin(folds, part) for part in np.unique(folds[~test]).reshape(3, 3)]
        fits = [
            (~test & ~held, held, *point) for held in inner for point in product(*GRID.values())
        ]
        for train, held, C, gamma in [*fits * tuned, (~test, test, 1, 1)]:
            scaled = StandardScaler().fit(features[train]).transform(features)
            kernel = rbf_kernel(scaled, scaled[train], gamma=gamma * scale)
            kernels, model = (
                (kernel[train], kernel[held]),
                SVC(kernel="precomputed", C=C, class_weight="balanced"),
            )
            fit = partial(predict_with, model, *kernels)
            total += fastest(partial(fit, rng.permutation(labels[train])), 1)
        libsvm.append(total)
        agreement += list(fit(labels[train]) == (own["score"][test] > 0))

    model = make_pipeline(StandardScaler(), SVC(gamma=scale, class_weight="balanced"))
    if tuned:
        grid = {"svc__C": GRID["C"], "svc__gamma": [scale * own for own in GRID["gamma"]]}
        model = GridSearchCV(model, grid, cv=3, scoring="balanced_accuracy")
    plain = partial(permutation_test_score, model, features, labels, n_permutations=1)
    count = study.summary["n_parcels"] * 10 * (study.summary["n_permutations"] + 1)
    peers = {"LibSVM": count * np.mean(libsvm)}
    if not (tuned and len(labels) > 1000):  # two searches alone would take ten minutes
        peers["scikit-learn"] = (
            count * fastest(partial(plain, cv=PredefinedSplit(test - 1)), 1 if tuned else 3) / 2
        )
    return peers, "" if tuned else f"{np.mean(agreement):.2%} of predictions equal"


def predict_with(model, train, test, labels):
    return model.fit(train, labels).predict(test)


def permutation_test(tuned, size, folder, device):
    """At the paper's size the fixed test runs whole. The others run a sample of the parcels."""
    cohort, out = cohort_in(size, folder), folder / f"study-{tuned}"
    permutations, parcels = {
        "small": (999, 40 if not tuned else 4),
        "paper": (5000, 436 if not tuned else 4),
        "large": (999, 2) if not tuned else (99, 1),
    }[size]
    options = {"target": "group", "permutations": permutations, "jobs": 1, "device": device}
    options |= {} if tuned else FIXED
    work = "Tuned test: " if tuned else "Fixed test: "
    work += f"{SHAPES[size][0]:,} people, {permutations:,} permutations, "
    if parcels < SHAPES[size][1]:
        options |= {"parcels": f"1-{parcels}", "models": "none"}
        work += f"{parcels} of {SHAPES[size][1]:,} parcels"
    else:
        work += f"all {parcels} parcels and the default models"
    row = both(work, "fmri study", cohort.path, out=out, api=size == "small", **options)
    samples = {"small": 20, "paper": 20 if tuned else 300, "large": 1 if tuned else 3}[size]
    row.peers, row.remark = peers_of(cohort, neurotrait.Study.open(out), tuned, samples)
    yield row
    if not tuned:
        yield both("`report` of that study", "report", out)
    shutil.rmtree(out)


def two_jobs(size, folder, device):
    if size != "paper":
        return
    cohort = cohort_in(size, folder)

    def study(parcels, jobs=1):
        options = {
            "target": "group",
            "permutations": 999,
            "models": "none",
            "device": "cpu",
            **FIXED,
        }
        return command(
            "fmri study",
            cohort.path,
            parcels=parcels,
            jobs=jobs,
            out=folder / f"{parcels}-{jobs}",
            **options,
        )

    row = Row(
        "Fixed test with `--jobs 2`: 434 people, 999 permutations, 120 parcels", *study("1-120", 2)
    )
    row.peers["`--jobs 1`"] = study("1-120")[0]
    with ThreadPoolExecutor() as pool:
        row.peers["two commands at once, on half each,"] = max(pool.map(study, ["1-60", "61-120"]))[
            0
        ]
    yield row


def decoding(size, folder, device):
    """NiMARE pins an older nilearn, so it is timed only under `uv run --with nimare`."""
    count, rng = SHAPES[size][1], np.random.default_rng()
    atlas, table = scans.template_atlas(count, step=1), signals.people(12, rng)
    atlas.to_filename(folder / "parcels.nii.gz")
    series = {id_: signals.parcel_series(50, count, [], 0, rng) for id_ in table["participant_id"]}
    options = {"participants": table, "atlas": folder / "parcels.nii.gz", "time_axis": "rows"}
    cohort = neurotrait.fmri.prepare(series, out=folder / "few", **options)
    study = neurotrait.fmri.study(
        cohort,
        target="group",
        folds=2,
        permutations=0,
        models="none",
        out=folder / "decoded",
        **FIXED,
    )
    row = Row(
        f"Decoding {count:,} parcels; the command also draws the report",
        *command("fmri interpret", study.path),
    )
    volume, labels = np.asarray(atlas.dataobj).astype(int), np.arange(1, count + 1)

    def ours():
        return decode(volume, atlas.affine, labels, literature.load_literature("neurosynth"))

    row.api = fastest(ours)
    if find_spec("nimare"):
        from nimare.decode.discrete import brainmap_decode
        from nimare.io import convert_neurosynth_to_dataset

        coordinates, metadata, weights = map(fetch, literature.NEUROSYNTH_FILES)
        ids, names = pd.read_csv(metadata, sep="\t")["id"], list(literature.TOPICS.values())
        topics = pd.DataFrame(
            sparse.load_npz(weights).toarray()[:, list(literature.TOPICS)], columns=names
        )
        foci = convert_neurosynth_to_dataset(str(coordinates), str(metadata)).coordinates
        chosen = foci["id"][values_at(volume, atlas.affine, foci[["x", "y", "z"]].to_numpy()) == 7]
        peer = partial(
            brainmap_decode,
            foci,
            topics.assign(id=ids.astype(str) + "-1"),
            list(chosen.unique()),
            features=names,
        )
        row.peers["NiMARE"] = count * fastest(peer, 1)
        theirs = peer()[["likelihoodForward", "pForward", "probReverse", "pReverse"]].to_numpy()
        own = ours().query("parcel == 7")[["likelihood", "p_forward", "probability", "p_reverse"]]
        row.remark = f"largest relative difference {np.abs(own.to_numpy() / theirs - 1).max():.0e}"
    yield row


def matching(size, folder, device):
    count, rng, path = (
        {"small": 100, "paper": 1000, "large": 10_000}[size],
        np.random.default_rng(),
        folder / "all.csv",
    )
    table = signals.people(count, rng).assign(
        site=rng.integers(5, size=count), years=rng.normal(14, 2, count)
    )
    table.to_csv(path, index=False)
    options = {
        "target": "group",
        "on": ("age", "years"),
        "exact": "site",
        "out": folder / "matched.tsv",
    }
    row = both(f"`match`: {count:,} people", "match", path, **options)

    def peer():
        table, pairs = pd.read_csv(path), []
        values = table[["age", "years"]] / table[["age", "years"]].std()
        for _, own in table.groupby("site"):
            a, b = (side.index for _, side in own.groupby("group"))
            i, j = optimize.linear_sum_assignment(
                spatial.distance.cdist(values.loc[a], values.loc[b])
            )
            pairs += [*a[i], *b[j]]
        table.loc[pairs].to_csv(folder / "peer.csv")

    row.peers["pandas and SciPy, with no checks or balance,"] = fastest(peer)
    yield row


FEATURES = {
    "scans": prepare_scans,
    "series": prepare_series,
    "fixed": partial(permutation_test, False),
    "tuned": partial(permutation_test, True),
    "jobs": two_jobs,
    "decoding": decoding,
    "match": matching,
}
