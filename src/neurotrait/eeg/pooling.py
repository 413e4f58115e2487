"""Joining EEG cohorts on the channels that all of them have."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import sources_of
from neurotrait.eeg.design import common_channels, overlap_of, signatures
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.preparing.clean import RATE, normalise
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import write_array
from neurotrait.storage.parts import Parts, Result
from neurotrait.study.arms import Part
from neurotrait.tables.ids import ID


def shared_ids(first: Part, second: Part) -> list[tuple[str, str]]:
    return overlap_of(first.sample, sources_of(first.cohort), signatures(first), second)


def write_pool(
    draft: Draft, parts: Sequence[Part], renamed: Sequence[dict[str, str]], workers: Workers
) -> dict[str, Any]:
    channels, tasks, tables, spectra = common_channels(parts[0], parts[1:]), [], [], []
    for part, ids in zip(parts, renamed, strict=True):
        windows, rows = StoredWindows.of(part, channels), part.sample.table.index
        keys = [draft.key(part.name, str(key), channels) for key in windows.keys]
        tasks += [
            Task(new, partial(_on_channels, windows.parts, str(old), windows.channels), 0.03)
            for old, new in zip(windows.keys, keys, strict=True)
        ]
        table = part.cohort.table("recordings").loc[rows]
        tables.append(table.assign(**{ID: table[ID].map(ids), "part": keys}))
        spectra.append(part.cohort.array("log_spectra")[rows])
    workers.run([tasks], draft.parts, title="Copying recordings")
    draft.spare_parts = [task.key for task in tasks]
    draft.table("recordings", pd.concat(tables))
    write_array(draft.file("log_spectra.npy"), np.vstack(spectra))
    recipe = replace(Recipe.of(parts[0].cohort.summary), channels=channels)
    return {"n_recordings": len(tasks), "rate": RATE, **asdict(recipe)}


def _on_channels(parts: Parts, key: str, channels: list[int]) -> Result:
    signal, covariance = (np.array(parts.array(key, name)) for name in ("signal", "covariance"))
    if channels != list(range(len(signal))):
        signal, covariance = normalise([(signal * np.sqrt(np.diag(covariance))[:, None])[channels]])
    return Result(
        {"starts": parts.record(key)["starts"]}, {"signal": signal, "covariance": covariance}
    )
