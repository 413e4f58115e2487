"""Features that are measured in each window, and averaged over a person's windows."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import fft

from neurotrait.eeg.features.windows import StoredWindows, Windows, bands_of, batches
from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.stats.linear import shrunk_logarithm
from neurotrait.storage.parts import Result
from neurotrait.study.models import Features, Store

_CASES_IN_TASK = 100
_WINDOWS_AT_ONCE = 8
_SECONDS_PER_VALUE = 4e-9


class WindowFeatures(Features[StoredWindows]):
    """Features that need only `measure`. This class reads the windows, as resumable tasks."""

    @abstractmethod
    def measure(self, windows: np.ndarray) -> np.ndarray:
        """From (windows, channels, samples) of z-scored EEG at 100 Hz to (windows, features)."""

    def tasks(self, cohorts: Sequence[StoredWindows], store: Store) -> list[Task]:
        name = f"{type(self).__module__}.{type(self).__qualname__}"
        tasks = []
        for windows in cohorts:
            n_cases = windows.cases.max() + 1
            seconds_each = _SECONDS_PER_VALUE * math.prod(windows.shape) / n_cases
            for cases in batches(np.arange(n_cases), _CASES_IN_TASK):
                in_task = np.isin(windows.cases, cases)
                recordings = windows.keys[in_task].tolist(), windows.cases[in_task]
                key = store.key(name, windows.parts.path, *recordings)
                work = partial(self.of_cases, windows, cases)
                tasks.append(Task(key, work, seconds_each * len(cases)))
        return tasks

    def blocks(self, cohorts: Sequence[StoredWindows], store: Store) -> Iterator[np.ndarray]:
        yield np.vstack([store.array(task.key, "values") for task in self.tasks(cohorts, store)])

    def of_cases(self, windows: Windows, cases: np.ndarray) -> Result:
        """Return the `values` of some cases: (cases, features)."""
        chosen = np.flatnonzero(np.isin(windows.case_of_window, cases))
        with one_thread():
            values = [
                self.measure(windows.load(batch)) for batch in batches(chosen, _WINDOWS_AT_ONCE)
            ]
        return Result(arrays={"values": windows.average_by_case(chosen, np.vstack(values))})


class BandPower(WindowFeatures):
    """The logarithm of each channel's power in each frequency band."""

    def measure(self, windows: np.ndarray) -> np.ndarray:
        spectra = np.abs(fft.rfft(windows, norm="forward")) ** 2
        power = spectra @ bands_of(windows.shape[2]).astype(np.float32)
        return np.log(power + 1e-12).reshape(len(windows), -1)


class LogCovariance(WindowFeatures):
    """The upper triangle, with the diagonal, of the logarithm of the channels' covariance."""

    def measure(self, windows: np.ndarray) -> np.ndarray:
        _, n_channels, length = windows.shape
        rows, columns = np.triu_indices(n_channels)
        # Channels are z-scored, so the identity is a fair point to shrink to.
        return shrunk_logarithm(windows @ windows.mT / length)[:, rows, columns]
