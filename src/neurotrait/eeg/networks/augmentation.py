"""The paper's RandAugment: each epoch, two of six transforms, each hitting 40% of the windows."""

from typing import Any

import numpy as np

from neurotrait.eeg.networks.architectures import braindecode
from neurotrait.eeg.preparing.clean import RATE

_TRANSFORMS_PER_EPOCH = 2
_SHARE_OF_WINDOWS = 0.4
_LONGEST_MASK = 6 * RATE


def draw_transforms(length: int, rng: np.random.Generator) -> list[Any]:
    """Return an epoch's transforms, which are braindecode's, for windows of `length` samples."""
    settings_by_name: dict[str, dict[str, Any]] = {
        "SignFlip": {},
        "ChannelsDropout": {"p_drop": 0.2},
        "FrequencyShift": {"sfreq": RATE, "max_delta_freq": 2},
        "SmoothTimeMask": {"mask_len_samples": min(_LONGEST_MASK, length // 2)},
        "BandstopFilter": {"sfreq": RATE, "bandwidth": 1, "max_freq": RATE / 2},
        "ChannelsShuffle": {"p_shuffle": 0.2},
    }
    module = braindecode("augmentation")
    transforms = []
    for name in rng.choice(list(settings_by_name), _TRANSFORMS_PER_EPOCH, replace=False):
        transform_class = getattr(module, name)
        seed = int(rng.integers(2**32))
        transforms.append(
            transform_class(_SHARE_OF_WINDOWS, **settings_by_name[name], random_state=seed)
        )
    return transforms
