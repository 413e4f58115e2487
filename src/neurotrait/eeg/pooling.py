"""Joining EEG cohorts on the channels that all of them have."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.pooling import Member
from neurotrait.eeg.features.recognition import check_same_recipe, common_channels
from neurotrait.eeg.features.windows import stored_signals
from neurotrait.eeg.preparing.clean import RATE, normalise
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import write_array
from neurotrait.storage.parts import Parts, Result
from neurotrait.tables.ids import ID

_SECONDS_TO_COPY = 0.03


def write_pool(
    draft: Draft, members: Sequence[Member], workers: Workers, notes: Notes
) -> dict[str, Any]:
    """Copy the members' recordings, each referenced to the average of the common channels."""
    first, *others = (member.people.folder for member in members)
    for other in others:
        check_same_recipe(first, other, notes)
    channels = common_channels(first, others, notes)

    tasks, tables, spectra = [], [], []
    for member in members:
        cohort, rows = member.people.folder, member.people.table.index
        parts, keys = stored_signals(member.people)
        channel_rows = [cohort.summary["channels"].index(name) for name in channels]
        new_keys = []
        for key in keys.tolist():
            new_keys.append(draft.key(cohort.name, key, channels))
            work = partial(_on_channels, parts, key, channel_rows)
            tasks.append(Task(new_keys[-1], work, _SECONDS_TO_COPY))
        recordings = cohort.table("recordings").loc[rows]
        tables.append(recordings.assign(**{ID: recordings[ID].map(member.new_ids)}, part=new_keys))
        spectra.append(cohort.array("log_spectra")[rows])
    workers.run([tasks], draft.parts, title="Copying recordings")
    draft.spare_parts = [task.key for task in tasks]
    draft.table("recordings", pd.concat(tables))
    write_array(draft.file("log_spectra.npy"), np.vstack(spectra))
    recipe = replace(Recipe.of(first.summary), channels=channels)
    return {"n_recordings": len(tasks), "rate": RATE, **asdict(recipe)}


def _on_channels(parts: Parts, key: str, channels: list[int]) -> Result:
    signal = np.array(parts.array(key, "signal"))
    covariance = np.array(parts.array(key, "covariance"))
    if channels != list(range(len(signal))):
        unscaled = signal * np.sqrt(np.diag(covariance))[:, None]
        signal, covariance = normalise([unscaled[channels]])
    record = {"starts": parts.record(key)["starts"]}
    return Result(record, {"signal": signal, "covariance": covariance})
