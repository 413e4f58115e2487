"""Decoding 432 parcels on Neurosynth, against NiMARE's numbers and time for a few of them.

NiMARE pins an older nilearn, so run this with `uv run --with nimare`.
"""

import time

import common  # first, as it limits the threads
import numpy as np
import pandas as pd
from nimare.decode.discrete import brainmap_decode
from nimare.io import convert_neurosynth_to_dataset
from nimare.utils import mm2vox
from scipy import sparse

from neurotrait.core.download import fetch
from neurotrait.fmri import literature
from neurotrait.fmri.atlas import load_atlases
from neurotrait.fmri.decoding import decode


def main():
    atlas = load_atlases(
        ["schaefer400-tian"], [], space="MNI152NLin6Asym", overlap="first", notes=[]
    ).merged()

    def ours():
        database = literature.load_literature("neurosynth")
        return decode(atlas.volume, atlas.affine, np.arange(1, 433), database)

    table = ours()
    print(f"neurotrait, 432 parcels with loading: {common.fastest(ours):.2f} s")

    coordinates, metadata, weights = map(fetch, literature.NEUROSYNTH_FILES)
    foci = convert_neurosynth_to_dataset(str(coordinates), str(metadata)).coordinates
    names = list(literature.TOPICS.values())
    topics = pd.DataFrame(
        sparse.load_npz(weights).toarray()[:, list(literature.TOPICS)], columns=names
    )
    topics["id"] = pd.read_csv(metadata, sep="\t")["id"].astype(str) + "-1"
    voxels = mm2vox(foci[["x", "y", "z"]].to_numpy(), atlas.affine)
    inside = ((voxels >= 0) & (voxels < atlas.volume.shape)).all(1)
    labels = np.where(inside, atlas.volume[tuple((voxels * inside[:, None]).T)], 0)
    start, worst, some = time.perf_counter(), 0.0, range(3, 433, 43)
    for label in some:
        ids = list(foci["id"][labels == label].unique())
        theirs = brainmap_decode(foci, topics, ids, features=names)
        theirs = theirs[["likelihoodForward", "pForward", "probReverse", "pReverse"]].to_numpy()
        own = table[table["parcel"] == label][
            ["likelihood", "p_forward", "probability", "p_reverse"]
        ]
        worst = max(worst, np.abs(own.to_numpy() / theirs - 1).max())
    seconds = (time.perf_counter() - start) / len(some) * 432
    print(f"NiMARE, scaled from {len(some)} parcels, without loading: {seconds:.0f} s")
    print(f"largest relative difference: {worst:.1e}")


if __name__ == "__main__":
    main()
