"""The paper's RandAugment: each epoch, two of six transforms, each hitting 40% of the windows."""

from typing import Any

import numpy as np

from neurotrait.eeg.networks.architectures import braindecode
from neurotrait.eeg.preparing.clean import RATE

_PROBABILITY = 0.4


def draw_transforms(length: int, rng: np.random.Generator) -> list[Any]:
    """Return an epoch's transforms, for windows of `length` samples."""
    settings: dict[str, dict[str, Any]] = {
        "SignFlip": {},
        "ChannelsDropout": {"p_drop": 0.2},
        "FrequencyShift": {"sfreq": RATE, "max_delta_freq": 2},
        "SmoothTimeMask": {"mask_len_samples": min(600, length // 2)},
        "BandstopFilter": {"sfreq": RATE, "bandwidth": 1, "max_freq": RATE / 2},
        "ChannelsShuffle": {"p_shuffle": 0.2},
    }
    module = braindecode("augmentation")
    return [
        getattr(module, name)(_PROBABILITY, **settings[name], random_state=int(rng.integers(2**32)))
        for name in rng.choice(list(settings), 2, replace=False)
    ]
