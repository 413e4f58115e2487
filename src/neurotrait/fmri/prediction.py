"""Applying a saved fMRI study to new people."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import leave_out_shared, shared_people
from neurotrait.execution.device import choose_workers
from neurotrait.fmri.design import nuisance_of
from neurotrait.fmri.features.alignment import check_alignment
from neurotrait.fmri.features.connections import Connections, align, same_data
from neurotrait.fmri.models.jobs import STACK, TANGENT, Group, Reader, apply_model, stack
from neurotrait.fmri.new_sites import batches_of_new_people
from neurotrait.stats.scaling import Nuisance
from neurotrait.storage.folders import Study
from neurotrait.storage.parts import Parts
from neurotrait.study.arms import Part
from neurotrait.study.sample import Sample
from neurotrait.study.tables import predictions
from neurotrait.tables.ids import ID


def predict_people(study: Study, new: Part, drop_shared: bool, device: str | None) -> pd.DataFrame:
    """Return a row for each person and parcel, then for each person and other model."""
    workers, sample = choose_workers(1, None, device), Sample.of_study(study)
    ours, usable = Connections.of_study(study), study.table("models/parcels")
    theirs = align(usable, study.summary["cohort_summary"]["n_parcels"], new)
    check_alignment(ours, theirs, new.name)
    copies = same_data(ours, sample.table, theirs, new.sample.table)
    shared = shared_people(sample, sources_of(study), new, copies)
    theirs = theirs.subset(leave_out_shared(new, shared, drop_shared))

    batches = batches_of_new_people(study, sample, new) if "harmonise" in sample.within else None

    fitted, others = study.parcels.dropna(subset="C"), study.table("models").set_index("model")
    places = pd.Index(usable["parcel"]).get_indexer(fitted["parcel"]).tolist()
    with TemporaryDirectory() as name:
        reader = Reader(Parts(Path(name)), "")
        if TANGENT in others.index:
            tasks = reader.tangent_tasks([(ours, theirs)])
            workers.run([tasks], reader.parts, title="Tangent space")
        apply = partial(
            apply_model,
            reader,
            training=Group(ours, nuisance_of(sample)),
            labels=sample.labels,
            test=Group(theirs, Nuisance(new.sample.covariates(like=sample), batches)),
            device=workers.device,
        )
        by_parcel = np.array(
            [
                apply(p, C=row.C, gamma=row.gamma)
                for p, row in zip(places, fitted.itertuples(), strict=True)
            ]
        )
        scores = {
            row.Index: apply(row.Index, C=row.C, gamma=row.gamma)
            for row in others.dropna(subset="C").itertuples()
        }
    if STACK in others.index:
        held_out = study.predictions.dropna(subset="fold").pivot(
            index="parcel", columns=ID, values="score"
        )
        held_out = held_out.loc[fitted["parcel"], sample.table[ID]].to_numpy()
        scores[STACK] = stack(held_out, sample.labels, by_parcel)
    known = np.isfinite(by_parcel[:, 0])
    tables = [
        predictions(new, None, by_parcel[known], parcel=fitted["parcel"][known], model="parcel")
    ]
    tables += [predictions(new, None, own[None], model=name) for name, own in scores.items()]
    return pd.concat(tables, ignore_index=True).astype({"parcel": "Int64"})
