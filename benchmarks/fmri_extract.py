"""A gzipped 2 mm run to eigenvariates, against nilearn's label masker taking plain means."""

import argparse
import tempfile
from pathlib import Path

import common  # first, as it limits the threads
import nibabel as nib
import numpy as np
from isal import igzip
from nilearn.maskers import NiftiLabelsMasker

import neurotrait
from neurotrait.simulation import scans, signals


def write_run(path, atlas, n_volumes, masked, seed):
    """Write float32 volumes one by one. An unmasked run, like fMRIPrep's, has noise everywhere."""
    rng, labels = np.random.default_rng(seed), np.asarray(atlas.dataobj).astype(int)
    series = signals.parcel_series(n_volumes, labels.max() + 1, [], 0, rng).astype(np.float32)
    header = nib.Nifti1Image(np.zeros((*labels.shape, 1), np.float32), atlas.affine).header
    header.set_data_shape((*labels.shape, n_volumes))
    header.set_data_offset(352)
    brain = labels.ravel("F") > 0
    with igzip.open(path, "wb") as file:
        header.write_to(file)
        for row in series:
            volume = 10 * rng.standard_normal(labels.size, np.float32)
            volume = np.where(
                brain, volume + 1000 + 5 * row[labels.ravel("F")], abs(volume) * (not masked)
            )
            file.write(volume.astype(np.float32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volumes", type=int, default=300)
    parser.add_argument("--people", type=int, default=1)
    parser.add_argument("--atlas", help="a 2 mm atlas; by default 436 parcels of the template")
    parser.add_argument("--unmasked", action="store_true")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    atlas = nib.load(options.atlas) if options.atlas else scans.template_atlas(436, step=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        raw, table, labels = folder / "raw", folder / "people.tsv", folder / "atlas.nii.gz"
        raw.mkdir()
        atlas.to_filename(labels)
        ids = [f"sub-{number}" for number in range(options.people)]
        table.write_text("\n".join(["participant_id", *ids]))
        for seed, id_ in enumerate(ids):
            write_run(raw / f"{id_}.nii.gz", atlas, options.volumes, not options.unmasked, seed)

        command = ("fmri", "prepare", raw, "--participants", table, "--atlas", labels)
        command += ("--confounds", "none")
        for jobs in sorted({1, min(2, options.people)}):
            seconds, memory = common.command(*command, "--jobs", jobs, "--out", folder / str(jobs))
            print(f"command, --jobs {jobs}: {seconds:.1f} s, {memory:.2f} GB in one process")
        print(f"the same command again: {common.command(*command, '--out', folder / '1')[0]:.1f} s")
        if options.no_peer:
            return
        outs = (folder / f"api{number}" for number in range(2))
        settings = {"participants": table, "atlas": labels, "confounds": "none", "jobs": 1}
        ours = common.fastest(lambda: neurotrait.fmri.prepare(raw, out=next(outs), **settings), 2)
        masker = NiftiLabelsMasker(labels, standardize=None)
        theirs = common.fastest(lambda: [masker.fit_transform(file) for file in raw.iterdir()], 2)
    print(f"fmri.prepare, with its quality page: {ours:.1f} s")
    print(f"nilearn, means only: {theirs:.1f} s; {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
