"""ASR on 21 channels for 19 minutes at 100 Hz, with artefacts, against mne-denoise."""

from functools import partial

import common  # first, as it limits the threads
import numpy as np
from mne_denoise.asr import ASR

from neurotrait.eeg import asr
from neurotrait.simulation.signals import eeg_with_artefacts


def main():
    for minutes, channels, cutoff, share in [
        (19, 21, 20, 0.1),
        (19, 21, 5, 0.3),
        (2, 19, 20, 0.1),
        (19, 64, 20, 0.1),
    ]:
        data, _ = eeg_with_artefacts(
            channels, 60 * minutes, 100, share, np.random.default_rng(minutes)
        )
        runs = (
            partial(asr, data, 100, cutoff),
            partial(ASR(sfreq=100, cutoff=cutoff, verbose=False).fit_transform, data),
        )
        ours, theirs = (common.fastest(run, 2) for run in runs)
        alike = np.mean(
            [np.corrcoef(a, b)[0, 1] for a, b in zip(*(run() for run in runs), strict=True)]
        )
        print(
            f"{channels} channels, {minutes} min, {share:.0%} artefacts, cutoff {cutoff}: "
            f"neurotrait {ours:.2f} s, mne-denoise {theirs:.2f} s, "
            f"{theirs / ours:.1f}x, r = {alike:.4f}"
        )


if __name__ == "__main__":
    main()
