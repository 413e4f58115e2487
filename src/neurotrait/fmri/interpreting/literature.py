"""Databases of published activations: Neurosynth, or a folder of Sleuth exports from BrainMap."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import sparse

from neurotrait.cohorts.intake import find_files
from neurotrait.errors import InputError, shorten
from neurotrait.storage.download import fetch, github
from neurotrait.tables.delimited import NUMBER, read_text

_LEAST_WEIGHT = 0.001
"""A Neurosynth study has each topic on which its abstract has this much weight."""
_SAME_PLACE_MM = 4
"""One experiment may be in one file as MNI and in another as Talairach, so its foci can differ."""
_REFERENCE = re.compile(r"//\s*Reference\s*=\s*(?P<space>\w+)", re.IGNORECASE)
_FOCUS = re.compile(rf"{NUMBER}\s+{NUMBER}\s+{NUMBER}")
# Lancaster's transform from MNI to Talairach, for templates other than SPM's and FSL's.
_MNI_TO_TALAIRACH = np.array(
    [
        [0.9357, 0.0029, -0.0072, -1.0423],
        [-0.0065, 0.9396, -0.0726, -1.3940],
        [0.0103, 0.0752, 0.8967, 3.6475],
        [0, 0, 0, 1],
    ]
)
_neurosynth = partial(
    github, "neurosynth/neurosynth-data", "209c33cd009d0b069398a802198b41b9c488b9b7"
)
NEUROSYNTH_FILES = [
    _neurosynth(f"data-neurosynth_version-7_{name}", sha256)
    for name, sha256 in (
        ("coordinates.tsv.gz", "17135be3e08a0ab045896c77217e8463086543a0817d52a6a88c8e32c1161616"),
        ("metadata.tsv.gz", "8acde7de2a14ee2a12b406e50a8805e83288b0bc78924ddb36879d496dfb757b"),
        (
            "vocab-LDA50_source-abstract_type-weight_features.npz",
            "dff7606079404b8496be4baca35c0d261e91d4ac6ff5c5595e1ef519e598a571",
        ),
    )
]
# The topics of the 50 that are about behaviour, not anatomy, method or disease. The choice and
# the names are model-labelled, from each topic's leading words.
TOPICS = {
    1: "anxiety and personality",
    4: "priming and repetition",
    6: "hearing and speech",
    7: "reward",
    8: "mentalising and reasoning",
    9: "working memory",
    10: "food and taste",
    11: "learning and practice",
    13: "fear and threat",
    16: "response inhibition",
    17: "movement",
    18: "number",
    19: "action observation",
    20: "conflict and errors",
    25: "space and body",
    26: "emotion",
    28: "social interaction",
    30: "decision making",
    32: "pain and touch",
    33: "episodic memory",
    37: "language and reading",
    38: "semantic knowledge",
    40: "faces",
    41: "imagery and scenes",
    42: "vision and other senses",
    44: "eye movements and sleep",
    45: "visual motion",
    47: "attention",
}


class Literature(NamedTuple):
    """Published experiments: where each found activation, and which domains it is about."""

    source: str
    """A description, for the report."""
    foci: np.ndarray
    """MNI coordinates, (foci, 3)."""
    experiments: np.ndarray
    """Each focus's row in `domains`."""
    domains: pd.DataFrame
    """Experiments by domains, boolean."""


@dataclass
class _Experiment:
    """One experiment of a Sleuth export."""

    title: str
    foci: np.ndarray
    """MNI coordinates, (foci, 3)."""
    domains: set[str] = field(default_factory=set)


def load_literature(source: str) -> Literature:
    """Read `neurosynth`, which is downloaded if need be, or a folder of Sleuth exports."""
    if source.casefold() == "neurosynth":
        return _read_neurosynth()
    if not Path(source).is_dir():
        raise InputError(f"--decode {source}: give neurosynth, none or a folder of Sleuth exports.")
    return _read_sleuth(Path(source))


def _to_mni(talairach: np.ndarray) -> np.ndarray:
    return nib.affines.apply_affine(np.linalg.inv(_MNI_TO_TALAIRACH), talairach)


def _read_neurosynth() -> Literature:
    coordinates_path, metadata_path, weights_path = map(fetch, NEUROSYNTH_FILES)
    coordinates = pd.read_csv(coordinates_path, sep="\t", low_memory=False)
    studies = pd.read_csv(metadata_path, sep="\t", low_memory=False)
    study_of_focus = pd.Index(studies["id"]).get_indexer(coordinates["id"])

    foci = coordinates[["x", "y", "z"]].to_numpy(float, copy=True)
    is_talairach = (studies["space"] == "TAL").to_numpy()[study_of_focus]
    foci[is_talairach] = _to_mni(foci[is_talairach])

    weights = sparse.load_npz(weights_path).toarray()[:, list(TOPICS)]
    domains = pd.DataFrame(weights >= _LEAST_WEIGHT, columns=list(TOPICS.values()))
    source = (
        f"Neurosynth version 7 (Yarkoni et al. 2011, Nature Methods; ODbL), {len(TOPICS)} "
        "behavioural topics of its 50, model-labelled"
    )
    return Literature(source, foci, study_of_focus, domains)


def _read_sleuth(folder: Path) -> Literature:
    """Read one export per domain. An experiment in several files is one, with several domains."""
    paths = find_files(folder, [".txt"])
    names = [path.with_suffix("").as_posix() for path in paths]
    if len(names) < 2:
        raise InputError(f"{folder} holds one export, but decoding compares two domains or more.")

    by_title: dict[str, list[_Experiment]] = {}
    for name, path in zip(names, paths, strict=True):
        for experiment in _experiments(folder / path):
            namesakes = by_title.setdefault(experiment.title, [])
            _find_or_add(experiment, namesakes).domains.add(name)
    experiments = [experiment for namesakes in by_title.values() for experiment in namesakes]

    in_domain = [[name in experiment.domains for name in names] for experiment in experiments]
    n_foci = [len(experiment.foci) for experiment in experiments]
    return Literature(
        source=f"{len(names)} Sleuth exports in {folder.resolve().name}",
        foci=np.vstack([experiment.foci for experiment in experiments]),
        experiments=np.repeat(np.arange(len(experiments)), n_foci),
        domains=pd.DataFrame(in_domain, columns=names),
    )


def _find_or_add(experiment: _Experiment, known: list[_Experiment]) -> _Experiment:
    """Return the known experiment that has the same foci. If there is none, add this one."""
    for other in known:
        same_count = len(other.foci) == len(experiment.foci)
        if same_count and np.allclose(other.foci, experiment.foci, atol=_SAME_PLACE_MM):
            return other
    known.append(experiment)
    return experiment


def _experiments(path: Path) -> list[_Experiment]:
    """Read a Sleuth export: each experiment is a title, in lines that start with //, and foci."""
    space = None
    title = ""
    foci: list[list[float]] = []  # those under the current title
    titled_foci = []
    for number, raw_line in enumerate(read_text(path).splitlines(), 1):
        line = raw_line.strip(' \t"')
        if reference := _REFERENCE.fullmatch(line):
            if space not in (None, reference["space"].upper()):
                raise InputError(f"{path}, line {number}: a second Reference. Use one in a file.")
            space = reference["space"].upper()
        elif line.startswith("//"):
            if foci:  # The next experiment begins.
                title = ""
                foci = []
            title += " ".join(line.split())
        elif line:
            if not _FOCUS.fullmatch(line):
                raise InputError(f"{path}, line {number}: '{shorten(line)}' is not a focus, x y z.")
            if not foci:
                titled_foci.append((title, foci))
            foci.append([float(word) for word in line.split()])

    if space not in ("MNI", "TAL", "TALAIRACH") or not titled_foci:
        raise InputError(
            f"{path} is no Sleuth export: it needs // Reference=MNI or Talairach, and foci."
        )
    if space == "MNI":
        return [_Experiment(title, np.array(foci)) for title, foci in titled_foci]
    return [_Experiment(title, _to_mni(np.array(foci))) for title, foci in titled_foci]
