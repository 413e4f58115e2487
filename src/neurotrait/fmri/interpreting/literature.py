"""Databases of published activations: Neurosynth, or a folder of Sleuth exports from BrainMap."""

import re
from functools import partial
from itertools import chain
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
    source: str
    foci: np.ndarray
    """MNI coordinates."""
    experiments: np.ndarray
    """Each focus's row in `domains`."""
    domains: pd.DataFrame
    """Experiments by domains, boolean."""


def load_literature(source: str) -> Literature:
    if source.casefold() == "neurosynth":
        return _read_neurosynth()
    if not Path(source).is_dir():
        raise InputError(f"--decode {source}: give neurosynth, none or a folder of Sleuth exports.")
    return _read_sleuth(Path(source))


def to_mni(talairach: np.ndarray) -> np.ndarray:
    return nib.affines.apply_affine(np.linalg.inv(_MNI_TO_TALAIRACH), talairach)


def _read_neurosynth() -> Literature:
    coordinates, metadata, weights = map(fetch, NEUROSYNTH_FILES)
    foci, studies = (
        pd.read_csv(path, sep="\t", low_memory=False) for path in (coordinates, metadata)
    )
    rows = pd.Index(studies["id"]).get_indexer(foci["id"])
    points = foci[["x", "y", "z"]].to_numpy(float, copy=True)
    talairach = (studies["space"] == "TAL").to_numpy()[rows]
    points[talairach] = to_mni(points[talairach])
    has_topic = sparse.load_npz(weights).toarray()[:, list(TOPICS)] >= _LEAST_WEIGHT
    source = (
        f"Neurosynth version 7 (Yarkoni et al. 2011, Nature Methods; ODbL), {len(TOPICS)} "
        "behavioural topics of its 50, model-labelled"
    )
    return Literature(source, points, rows, pd.DataFrame(has_topic, columns=list(TOPICS.values())))


def _read_sleuth(folder: Path) -> Literature:
    """Read one export per domain. An experiment in several files is one, with several domains."""
    paths = find_files(folder, [".txt"])
    names = [path.with_suffix("").as_posix() for path in paths]
    if len(names) < 2:
        raise InputError(f"{folder} holds one export, but decoding compares two domains or more.")
    by_title: dict[str, list[tuple[np.ndarray, set[str]]]] = {}
    for name, path in zip(names, paths, strict=True):
        for title, foci in _experiments(folder / path):
            known = by_title.setdefault(title, [])
            # The same experiment may be in one file as MNI and in another as Talairach.
            if same := [own for other, own in known if _same(other, foci)]:
                same[0].add(name)
            else:
                known.append((foci, {name}))
    foci_of, labels = zip(*chain(*by_title.values()), strict=True)
    domains = pd.DataFrame([[name in own for name in names] for own in labels], columns=names)
    rows = np.repeat(np.arange(len(foci_of)), list(map(len, foci_of)))
    source = f"{len(names)} Sleuth exports in {folder.resolve().name}"
    return Literature(source, np.vstack(foci_of), rows, domains)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, atol=4)


def _experiments(path: Path) -> list[tuple[str, np.ndarray]]:
    space, heading = None, ""
    found: list[tuple[str, list[list[float]]]] = []
    foci: list[list[float]] | None = None
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.strip(' \t"')
        if reference := re.fullmatch(r"//\s*Reference\s*=\s*(\w+)", line, re.IGNORECASE):
            if space not in (None, reference[1].upper()):
                raise InputError(f"{path}, line {number}: a second Reference. Use one in a file.")
            space = reference[1].upper()
        elif line.startswith("//"):
            heading, foci = ("" if foci else heading) + " ".join(line.split()), None
        elif line:
            if not re.fullmatch(rf"{NUMBER}\s+{NUMBER}\s+{NUMBER}", line):
                raise InputError(f"{path}, line {number}: '{shorten(line)}' is not a focus, x y z.")
            if foci is None:
                found.append((heading, foci := []))
            foci.append(list(map(float, line.split())))
    if space not in ("MNI", "TAL", "TALAIRACH") or not found:
        raise InputError(
            f"{path} is no Sleuth export: it needs // Reference=MNI or Talairach, and foci."
        )
    return [
        (title, np.array(own) if space == "MNI" else to_mni(np.array(own))) for title, own in found
    ]
