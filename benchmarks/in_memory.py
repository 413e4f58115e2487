"""Running a study's models on simulated arrays, with stand-ins for their files."""

from dataclasses import dataclass

import numpy as np

from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.study.models import Inputs, Job, Store
from neurotrait.study.people.nuisance import nuisance_in_training


class PartsInMemory:
    """Stands in for the folder in which tasks keep their results."""

    def __init__(self):
        self._results = {}

    def save(self, key, result):
        self._results[key] = result

    def array(self, key, name):
        return self._results[key].arrays[name]

    def checkpoint(self, key):
        return None


@dataclass(frozen=True)
class ParcelFeatures:
    """Stands in for `Connections`, to models that read one parcel's at a time."""

    values: np.ndarray
    """(parcels, people, features)."""

    @property
    def places(self):
        """A brain with one parcel more than each has features."""
        return np.arange(self.values.shape[2] + 1)

    @property
    def present(self):
        return self.places

    def between(self, parcel, others):
        return self.values[parcel]


@dataclass(frozen=True)
class BrainFeatures:
    """Stands in for `Connections`, to code that reads all of them at once."""

    values: np.ndarray
    """(people, features)."""
    present = ()

    @property
    def people(self):
        return np.arange(len(self.values))

    def upper_triangle(self, parcels, width):
        yield self.values


@dataclass(frozen=True)
class UnalteredWindows(ArrayWindows):
    """Stands in for `StoredWindows`, to a network that is no control."""

    alteration: None = None


def empty_store():
    """Return a store of tasks' results that writes no file."""
    return Store(PartsInMemory(), command="calibration")


def run_model(model, sample, data, design, settings):
    """Do a model's tasks. Return the finished job, and the model's output for held-out people."""
    job = Job(
        name="simulated",
        design=design,
        settings=settings,
        training=Inputs(data, nuisance_in_training(sample)),
        store=empty_store(),
        device="cpu",
    )
    for task in model.tasks(job):
        job.store.parts.save(task.key, task.work())
    return job, sample.target.held_out(design.people, model.held_out_scores(job).values)
