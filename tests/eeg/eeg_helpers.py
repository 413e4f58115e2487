"""What the EEG tests share: simulated channels, and ways to look into a prepared cohort."""

import sys
from contextlib import contextmanager

import edfio
import numpy as np
import pytest

from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.reporting.drawing import Picture
from neurotrait.simulation import signals
from neurotrait.study.people.arms import Arm, Role
from neurotrait.study.people.sample import Sample
from neurotrait.study.targets import TwoClasses

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True}
"""Options of `eeg.prepare` for recordings of a few seconds."""

ANY_TARGET = TwoClasses("y", positive="yes", negative="no")
"""For code that needs a target, but not its column or its names."""


@contextmanager
def blank_figures():
    """Do what the fixture `no_figures` does, for a fixture that outlasts a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("neurotrait.reporting.") and hasattr(module, "picture"):
                patch.setattr(module, "picture", lambda *_, **__: Picture(b"<svg/>"))
        yield


def channels(seed=0, seconds=20, rate=200, rhythm=0.0):
    """Return an EDF signal for each electrode, with a 10 Hz `rhythm` at O1 and O2."""
    rows = signals.eeg_signals(seconds, rate, ["O1", "O2"], rhythm, np.random.default_rng(seed))
    return {
        name: edfio.EdfSignal(row, rate, label=name, physical_dimension="uV")
        for name, row in zip(SCALP, rows, strict=True)
    }


def stored_signal(cohort, recording=0):
    """Return the (channels, samples) of the recording in that row of a cohort."""
    part = cohort.table("recordings")["part"][recording]
    return np.array(cohort.array(f"parts/{part}.signal"))


def windows_of(cohort, channel_names):
    """Return the windows of everyone in a cohort, as a study reads them."""
    sample = Sample(table=cohort.people, everyone=cohort.people, target=ANY_TARGET)
    return StoredWindows.of(Arm(Role.TRAINING, cohort, sample), channel_names)
