"""The networks' amplitude gradients in held-out people, by band and by frequency."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from neurotrait.eeg.features.windows import WHOLE_HERTZ
from neurotrait.eeg.models.network import NETWORK, EegJob


def gradients_by_band(
    job: EegJob, channels: Sequence[str], levels: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """Return the head maps of everyone and of each subgroup, from held-out people's gradients."""
    design, bands = job.design, list(job.training.data.bands)
    gradients = np.zeros((len(design.labels), len(channels), len(bands)))
    for index, fit in enumerate(design.fits):
        gradients[fit.split.test] += NETWORK.array(job, index, "gradients") / len(design.seeds)
    strata = design.target.named_strata(design.labels).values()

    def head_map(people: np.ndarray) -> np.ndarray:
        """Average with the classes weighted equally, so that their shares shape no map."""
        cells = [people & design.scored & stratum for stratum in strata]
        return np.mean([gradients[cell].mean(0) for cell in cells if cell.any()], axis=0)

    head_maps = {("everyone", "everyone"): head_map(design.scored)}
    for column, subgroups in levels.items():
        names = list(subgroups[design.scored].dropna().sort_values().unique())
        for name in names:
            head_maps[column, name] = head_map((subgroups == name).to_numpy())
        if len(names) == 2:
            difference = head_maps[column, names[0]] - head_maps[column, names[1]]
            head_maps[column, " minus ".join(names)] = difference
    rows = pd.MultiIndex.from_product([channels, bands], names=["channel", "band"])
    tables = {
        key: pd.Series(values.ravel(), rows, name="gradient") for key, values in head_maps.items()
    }
    return pd.concat(tables, names=["by", "level"]).reset_index()


def gradients_by_frequency(job: EegJob, channels: Sequence[str]) -> pd.DataFrame:
    """Return everyone's gradient at each channel and whole frequency, weighted as the maps are.

    A band's mean hides a narrow peak, such as mains hum, and the more so the wider the band.
    """
    design = job.design
    strata = design.target.named_strata(design.labels).values()
    sizes = np.array([(stratum & design.scored).sum() for stratum in strata])
    sums = sum(NETWORK.arrays(job, "summed_gradients"), np.zeros(1)) / len(design.seeds)
    gradients = (sums[sizes > 0] / sizes[sizes > 0, None, None]).mean(0)
    rows = pd.MultiIndex.from_product([channels, WHOLE_HERTZ], names=["channel", "frequency"])
    return pd.Series(gradients.ravel(), rows, name="gradient").reset_index()
