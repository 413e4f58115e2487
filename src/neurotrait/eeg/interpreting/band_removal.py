"""Whether the trained networks need a frequency band: held-out people, scored again without it.

A gradient cannot tell. It is largest where the recordings have most power, even in a network that
has learned nothing.
"""

import numpy as np
import pandas as pd

from neurotrait.eeg.models.network import NETWORK, EegJob
from neurotrait.stats.comparisons import ranks
from neurotrait.stats.permutations import ALPHA
from neurotrait.study.targets import HeldOut


def band_removal(job: EegJob, intact: HeldOut) -> pd.DataFrame:
    """Return a row for each band: the score without it, the loss, and whether it `is_needed`.

    `intact` is the network's output for whole recordings.
    """
    design, bands = job.design, job.training.data.bands
    target = design.target
    by_fit = [
        on_scale_of(scores, altered, design.blocks[fit.split.test])
        for fit, scores, altered in zip(
            design.fits,
            NETWORK.arrays(job, "scores"),
            NETWORK.arrays(job, "scores_without_bands"),
            strict=True,
        )
    ]
    # The test is one-sided, with Bonferroni's correction. It is never laxer than the 95% interval.
    confidence = 1 - 2 * ALPHA / max(2, len(bands))
    rows = []
    for column, (band, (low_hz, high_hz)) in enumerate(bands.items()):
        scores = design.held_out_by_seed([altered[:, column] for altered in by_fit])
        without = target.held_out(intact.people, scores)
        loss = target.advantage(intact, without)
        least_loss, _ = loss.interval(confidence)
        rows.append(
            {
                "band": band,
                "low_hz": low_hz,
                "high_hz": high_hz,
                target.measure: target.estimate(without).value,
                **loss.as_columns("loss", "loss_"),
                "is_needed": least_loss > 0,
            }
        )
    return pd.DataFrame(rows)


def on_scale_of(intact: np.ndarray, altered: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Hand out one network's `intact` scores again, in the order of each column of `altered`.

    Removing any band shifts a network's output, often so far that everyone gets one class. That
    would look like a loss even if the band carried nothing. After this, as many people of each
    block get each class as before, and only a change in their order counts. No label is used.
    """
    rescaled = np.empty(altered.shape)
    for block in np.unique(blocks):
        rows = blocks == block
        places = np.arange(1, rows.sum() + 1)
        rescaled[rows] = np.interp(ranks(altered[rows]), places, np.sort(intact[rows]))
    return rescaled
