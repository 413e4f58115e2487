"""The transforms that `augment` draws for each epoch."""

import numpy as np
import torch

from neurotrait.eeg.networks.augmentation import draw_transforms


def transforms_by_name(length):
    """Draw for a dozen epochs, and return the first transform of each kind."""
    rng = np.random.default_rng(0)
    by_name = {}
    for _ in range(12):
        first, second = draw_transforms(length, rng)
        assert type(first) is not type(second)
        for transform in (first, second):
            by_name.setdefault(type(transform).__name__, transform)
    return by_name


def test_augmentation_draws_two_of_six_and_hits_two_windows_in_five():
    windows = torch.randn(100, 19, 1200, generator=torch.Generator().manual_seed(0))
    transforms = transforms_by_name(1200)
    assert len(transforms) == 6
    for name, transform in transforms.items():
        is_changed = (transform(windows) - windows).abs().amax((1, 2)) > 1e-3
        assert 0.25 < is_changed.float().mean() < 0.55, name


def test_the_band_stop_stays_between_0_and_50_hz():
    band_stop = transforms_by_name(600)["BandstopFilter"]
    centres = band_stop.get_augmentation_params(torch.zeros(5000, 1, 1), None)["freqs_to_notch"]
    reach = 1.5  # half the notch, and then its transition band of 1 Hz
    assert 0 < min(centres) - reach < 2
    assert 48 < max(centres) + reach < 50
