"""The fMRI features and matching. Each takes a size, a folder and a device, and yields rows."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from common import Row, command_row, fastest, run_command, timed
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

N_FOLDS = 10
FIXED = {"C": 1, "gamma": "scale"}
# The default grid. The gammas are multiples of `scale`, which is 1 over the number of features.
CS = [1, 4, 16]
GAMMAS = [1 / 16, 1 / 4, 1]
_NIFTI_HEADER_BYTES = 352
_MOST_PEOPLE_FOR_GRID_SEARCH = 1000
"""With more, two of scikit-learn's searches alone would take ten minutes."""


class Shape(NamedTuple):
    """The size of a simulated cohort."""

    n_people: int
    n_parcels: int


SHAPES = {"small": Shape(80, 40), "paper": Shape(434, 436), "large": Shape(4340, 1000)}


class Workload(NamedTuple):
    """How much of a permutation test is timed."""

    n_permutations: int
    n_parcels: int
    n_peer_folds: int
    """The number of outer folds, each of a random parcel, on which LibSVM is timed."""


FIXED_WORKLOADS = {
    "small": Workload(999, 40, 20),
    "paper": Workload(5000, 436, 300),
    "large": Workload(999, 2, 3),
}
TUNED_WORKLOADS = {
    "small": Workload(999, 4, 20),
    "paper": Workload(5000, 4, 20),
    "large": Workload(99, 1, 1),
}


# Preparing


def write_scan(path, atlas, n_volumes, rng):
    """Write float32 volumes one by one, with noise outside the brain as in fMRIPrep's."""
    labels = np.asarray(atlas.dataobj).astype(int)
    series = signals.parcel_series(n_volumes, labels.max() + 1, [], 0, rng).astype(np.float32)
    header = nib.Nifti1Image(np.zeros((*labels.shape, 1), np.float32), atlas.affine).header
    header.set_data_shape((*labels.shape, n_volumes))
    header.set_data_offset(_NIFTI_HEADER_BYTES)
    label_of_voxel = labels.ravel("F")
    with igzip.open(path, "wb") as file:
        header.write_to(file)
        for by_parcel in series:
            noise = 10 * rng.standard_normal(labels.size, np.float32)
            in_brain = noise + 1000 + 5 * by_parcel[label_of_voxel]
            file.write(np.where(label_of_voxel > 0, in_brain, abs(noise)))


def prepare_scans(size, folder, device):
    """Prepare a cohort from images. The peer is timed on one scan."""
    n_scans = 10 if size == "large" else 1
    n_volumes = 60 if size == "small" else 300
    rng = np.random.default_rng()
    atlas = scans.template_atlas(436, step=1)
    atlas.to_filename(folder / "atlas.nii.gz")
    people = signals.people(n_scans, rng)
    people.to_csv(folder / "scanned.csv", index=False)
    (folder / "scans").mkdir()
    paths = [folder / "scans" / f"{person}.nii.gz" for person in people["participant_id"]]
    for path in paths:
        write_scan(path, atlas, n_volumes, rng)

    row = command_row(
        f"`fmri prepare`: {n_scans} x {n_volumes} gzipped 2 mm volumes",
        "fmri prepare",
        folder / "scans",
        with_api=size != "large",
        out=folder / "extracted",
        participants=folder / "scanned.csv",
        atlas=folder / "atlas.nii.gz",
        confounds="none",
        jobs=1,
    )
    masker = NiftiLabelsMasker(folder / "atlas.nii.gz", standardize=None)
    scan_seconds = fastest(partial(masker.fit_transform, paths[0]), repeats=1)
    row.peer_seconds["nilearn's means"] = n_scans * scan_seconds
    shutil.rmtree(folder / "scans")
    yield row


def write_series(size, folder):
    """Fill the folder `series`, and return the options that prepare it."""
    n_people, n_parcels = SHAPES[size]
    rng = np.random.default_rng()
    table = signals.people(n_people, rng)
    table.to_csv(folder / "people.csv", index=False)
    coupled = range(0, n_parcels, 4)
    (folder / "series").mkdir()
    for person, group in zip(table["participant_id"], table["group"], strict=True):
        strength = 0.1 if group == "planted" else 0.0
        series = signals.parcel_series(rng.integers(250, 300), n_parcels, coupled, strength, rng)
        np.save(folder / "series" / f"{person}.npy", series.astype(np.float32))
    return {"participants": folder / "people.csv", "out": folder / "cohort"}


def prepare_series(size, folder, device):
    """Prepare a cohort from parcels' series. The peer is timed on up to 80 people."""
    n_people, n_parcels = SHAPES[size]
    source = folder / "series"
    options = write_series(size, folder)
    work = f"`fmri prepare`: series of {n_people:,} people x {n_parcels:,} parcels"
    row = command_row(work, "fmri prepare", source, with_api=size != "large", jobs=1, **options)
    files = sorted(source.iterdir())[:80]
    measure = ConnectivityMeasure(EmpiricalCovariance(), kind="correlation")

    def peer():
        r = measure.fit_transform([np.load(file) for file in files])
        np.save(folder / "peer.npy", np.arctanh(r * 0.999999).astype(np.float32))

    person_seconds = fastest(peer, repeats=2) / len(files)
    row.peer_seconds["nilearn, with no checks or page,"] = n_people * person_seconds
    shutil.rmtree(source)
    yield row


def open_cohort(size, folder):
    """Open the cohort of series, which is prepared if need be."""
    if not (folder / "cohort").exists():
        options = write_series(size, folder)
        neurotrait.fmri.prepare(folder / "series", **options)
    return neurotrait.Cohort.open(folder / "cohort")


# The peers of the permutation test


class OuterFold(NamedTuple):
    """One parcel's data in a finished study, and one of its folds. Each has a row for a person."""

    features: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    is_test: np.ndarray
    scores: np.ndarray
    """The study's held-out scores."""

    @classmethod
    def draw(cls, cohort, predictions, rng):
        """Choose a parcel and a fold at random."""
        parcel = rng.choice(predictions["parcel"].unique())
        rows = predictions[predictions["parcel"] == parcel]
        place = parcel - 1
        folds = rows["fold"].to_numpy()
        return cls(
            features=np.delete(cohort.array("connectomes")[place], place, axis=1).astype(float),
            labels=(rows["truth"] == "planted").to_numpy(),
            folds=folds,
            is_test=folds == rng.integers(1, N_FOLDS + 1),
            scores=rows["score"].to_numpy(),
        )

    def fit_libsvm(self, labels, train, test, C=1, gamma=1):
        """Return the seconds to fit and predict, without those for the kernel, and the predictions.

        `train` and `test` are masks of the people, and `labels` are those of `train`.
        """
        scaled = StandardScaler().fit(self.features[train]).transform(self.features)
        kernel = rbf_kernel(scaled, scaled[train], gamma=gamma / self.features.shape[1])
        train_kernel, test_kernel = kernel[train], kernel[test]
        model = SVC(kernel="precomputed", C=C, class_weight="balanced")
        return timed(lambda: model.fit(train_kernel, labels).predict(test_kernel), repeats=1)

    def libsvm_seconds(self, tuned, rng):
        """Time all of LibSVM's fits for this fold, to permuted labels."""

        def time_fit(train, test, C=1, gamma=1):
            seconds, _ = self.fit_libsvm(rng.permutation(self.labels[train]), train, test, C, gamma)
            return seconds

        total = 0.0
        if tuned:  # in three inner folds, each of three outer ones
            for validating_folds in np.unique(self.folds[~self.is_test]).reshape(3, 3):
                validates = np.isin(self.folds, validating_folds)
                for C, gamma in product(CS, GAMMAS):
                    total += time_fit(~self.is_test & ~validates, validates, C, gamma)
        return total + time_fit(~self.is_test, self.is_test)

    def agrees_with_libsvm(self):
        """Mark the fold's people for whom an untuned study predicted what LibSVM does."""
        train, test = ~self.is_test, self.is_test
        _, predicted = self.fit_libsvm(self.labels[train], train, test)
        return predicted == (self.scores[test] > 0)

    def scikit_learn_seconds(self, tuned):
        """Time scikit-learn's usual way of testing this fold, for one labelling."""
        scale = 1 / self.features.shape[1]
        model = make_pipeline(StandardScaler(), SVC(gamma=scale, class_weight="balanced"))
        if tuned:
            grid = {"svc__C": CS, "svc__gamma": [scale * gamma for gamma in GAMMAS]}
            model = GridSearchCV(model, grid, cv=3, scoring="balanced_accuracy")
        split = PredefinedSplit(np.where(self.is_test, 0, -1))

        def test_two_labellings():
            permutation_test_score(model, self.features, self.labels, cv=split, n_permutations=1)

        return fastest(test_two_labellings, repeats=1 if tuned else 3) / 2


def add_peers(row, cohort, study, tuned, n_timed):
    """Time the peers on some of the study's outer folds, and scale to all."""
    rng = np.random.default_rng()
    predictions = study.predictions
    seconds = []
    agreement = []
    for _ in range(n_timed):
        fold = OuterFold.draw(cohort, predictions, rng)
        seconds.append(fold.libsvm_seconds(tuned, rng))
        if not tuned:
            agreement.extend(fold.agrees_with_libsvm())

    n_labellings = study.summary["n_permutations"] + 1
    n_outer_folds = study.summary["n_parcels"] * N_FOLDS * n_labellings
    row.peer_seconds["LibSVM"] = n_outer_folds * np.mean(seconds)
    if not tuned or len(fold.labels) <= _MOST_PEOPLE_FOR_GRID_SEARCH:
        row.peer_seconds["scikit-learn"] = n_outer_folds * fold.scikit_learn_seconds(tuned)
    if not tuned:
        row.remark = f"{np.mean(agreement):.2%} of predictions equal"


# Studies


def permutation_test(size, folder, device, *, tuned):
    """At the paper's size the fixed test runs whole. The others run a sample of the parcels."""
    shape = SHAPES[size]
    cohort = open_cohort(size, folder)
    options = {"target": "group", "jobs": 1, "device": device}
    if tuned:
        kind = "Tuned"
        workload = TUNED_WORKLOADS[size]
    else:
        kind = "Fixed"
        workload = FIXED_WORKLOADS[size]
        options |= FIXED
    options["permutations"] = workload.n_permutations
    work = f"{kind} test: {shape.n_people:,} people, {workload.n_permutations:,} permutations, "
    if workload.n_parcels < shape.n_parcels:
        options |= {"parcels": f"1-{workload.n_parcels}", "models": "none"}
        work += f"{workload.n_parcels} of {shape.n_parcels:,} parcels"
    else:
        work += f"all {shape.n_parcels} parcels and the default models"

    out = folder / f"study-{kind}"
    row = command_row(work, "fmri study", cohort.path, with_api=size == "small", out=out, **options)
    add_peers(row, cohort, neurotrait.Study.open(out), tuned, workload.n_peer_folds)
    yield row
    if not tuned:
        yield command_row("`report` of that study", "report", out)
    shutil.rmtree(out)


def two_jobs(size, folder, device):
    """Two workers against one, and against two commands that need not cooperate."""
    if size != "paper":
        return
    cohort = open_cohort(size, folder)
    options = {"target": "group", "permutations": 999, "models": "none", "device": "cpu", **FIXED}

    def study(parcels, jobs=1):
        out = folder / f"{parcels}-{jobs}"
        return run_command(
            "fmri study", cohort.path, parcels=parcels, jobs=jobs, out=out, **options
        )

    row = Row("Fixed test with `--jobs 2`: 434 people, 999 permutations, 120 parcels")
    row.command = study("1-120", jobs=2)
    row.peer_seconds["`--jobs 1`"] = study("1-120").seconds
    with ThreadPoolExecutor() as pool:
        slower_half = max(cost.seconds for cost in pool.map(study, ["1-60", "61-120"]))
    row.peer_seconds["two commands at once, on half each,"] = slower_half
    yield row


# Decoding


def smallest_study(atlas_path, n_parcels, folder):
    """Run a study of a few people, which serves only to be interpreted."""
    rng = np.random.default_rng()
    table = signals.people(12, rng)
    series = {
        person: signals.parcel_series(50, n_parcels, [], 0, rng)
        for person in table["participant_id"]
    }
    cohort = neurotrait.fmri.prepare(
        series, participants=table, atlas=atlas_path, time_axis="rows", out=folder / "few"
    )
    options = {"target": "group", "folds": 2, "permutations": 0, "models": "none", **FIXED}
    return neurotrait.fmri.study(cohort, out=folder / "decoded", **options)


def decode_with_nimare(volume, affine, parcel):
    """Return NiMARE's seconds to decode one parcel, without those for reading, and its table."""
    from nimare.decode.discrete import brainmap_decode
    from nimare.io import convert_neurosynth_to_dataset

    coordinates, metadata, weights = map(fetch, literature.NEUROSYNTH_FILES)
    names = list(literature.TOPICS.values())
    all_topics = sparse.load_npz(weights).toarray()
    topics = pd.DataFrame(all_topics[:, list(literature.TOPICS)], columns=names)
    topics["id"] = pd.read_csv(metadata, sep="\t")["id"].astype(str) + "-1"
    foci = convert_neurosynth_to_dataset(str(coordinates), str(metadata)).coordinates
    is_in_parcel = values_at(volume, affine, foci[["x", "y", "z"]].to_numpy()) == parcel
    selected = list(foci["id"][is_in_parcel].unique())
    return timed(partial(brainmap_decode, foci, topics, selected, features=names), repeats=1)


def decoding(size, folder, device):
    """NiMARE pins an older nilearn, so it is timed only under `uv run --with nimare`."""
    n_parcels = SHAPES[size].n_parcels
    atlas = scans.template_atlas(n_parcels, step=1)
    atlas.to_filename(folder / "parcels.nii.gz")
    study = smallest_study(folder / "parcels.nii.gz", n_parcels, folder)
    row = Row(f"Decoding {n_parcels:,} parcels; the command also draws the report")
    row.command = run_command("fmri interpret", study.path)
    volume = np.asarray(atlas.dataobj).astype(int)
    parcels = np.arange(1, n_parcels + 1)

    def read_and_decode():
        return decode(volume, atlas.affine, parcels, literature.load_literature("neurosynth"))

    row.api_seconds, table = timed(read_and_decode, repeats=3)
    if find_spec("nimare"):
        parcel = 7
        parcel_seconds, peer_table = decode_with_nimare(volume, atlas.affine, parcel)
        row.peer_seconds["NiMARE"] = n_parcels * parcel_seconds
        of_parcel = table[table["parcel"] == parcel]
        values = of_parcel[["likelihood", "p_forward", "probability", "p_reverse"]].to_numpy()
        expected = peer_table[["likelihoodForward", "pForward", "probReverse", "pReverse"]]
        difference = np.abs(values / expected.to_numpy() - 1).max()
        row.remark = f"largest relative difference {difference:.0e}"
    yield row


# Matching


def matching(size, folder, device):
    """Match on two numbers, within five sites."""
    n_people = {"small": 100, "paper": 1000, "large": 10_000}[size]
    rng = np.random.default_rng()
    path = folder / "all.csv"
    people = signals.people(n_people, rng)
    people["site"] = rng.integers(5, size=n_people)
    people["years"] = rng.normal(14, 2, n_people)
    people.to_csv(path, index=False)
    options = {"target": "group", "on": ("age", "years"), "exact": "site"}
    work = f"`match`: {n_people:,} people"
    row = command_row(work, "match", path, out=folder / "matched.tsv", **options)

    def peer():
        table = pd.read_csv(path)
        values = table[["age", "years"]] / table[["age", "years"]].std()
        paired = []
        for _, site in table.groupby("site"):
            controls, cases = (members.index for _, members in site.groupby("group"))
            distances = spatial.distance.cdist(values.loc[controls], values.loc[cases])
            rows, columns = optimize.linear_sum_assignment(distances)
            paired += [*controls[rows], *cases[columns]]
        table.loc[paired].to_csv(folder / "peer.csv")

    row.peer_seconds["pandas and SciPy, with no checks or balance,"] = fastest(peer)
    yield row


FEATURES = {
    "scans": prepare_scans,
    "series": prepare_series,
    "fixed": partial(permutation_test, tuned=False),
    "tuned": partial(permutation_test, tuned=True),
    "jobs": two_jobs,
    "decoding": decoding,
    "match": matching,
}
