"""Applying a saved EEG study to new people."""

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.torch import load_file

from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import leave_out_shared
from neurotrait.eeg.design import check_alike, overlap_of
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.networks.architectures import (
    TITLES,
    network_name,
    outputs_for_fixed_input,
    source_digest,
)
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.errors import InputError, listing, shorten
from neurotrait.execution.device import choose_workers
from neurotrait.storage.folders import Study
from neurotrait.study.arms import Part
from neurotrait.study.sample import Sample
from neurotrait.study.tables import predictions
from neurotrait.tables.ids import ID


def predict_recordings(
    study: Study, new: Part, drop_shared: bool, model: str | None, device: str | None
) -> pd.DataFrame:
    """Return a row for each person and seed: the mean log-odds of that seed's networks."""
    summary, options = study.summary, study.manifest["options"]
    name = _network_to_use(study, model)
    check_alike(summary["cohort_summary"], new)
    if absent := [
        name for name in summary["channels"] if name not in new.cohort.summary["channels"]
    ]:
        raise InputError(
            f"{new.name} lacks {listing(absent)}, which the study uses. Train on a cohort that was "
            "prepared with --channels 19."
        )
    sample, recordings, roles = (
        Sample.of_study(study),
        study.table("models/recordings"),
        study.table("splits"),
    )
    seen = roles[ID][roles["role"] != "test"]
    sample.table = sample.table[sample.table[ID].isin(seen)]
    shared = overlap_of(sample, sources_of(study), recordings[recordings[ID].isin(seen)], new)
    leave_out_shared(new, shared, drop_shared)

    workers, channels = choose_workers(1, None, device), summary["channels"]
    feed = Feed(StoredWindows.of(new, channels), workers.device, options["batch_size"])
    network = Network(name, len(channels), options["dropout"], workers.device)
    by_seed = study.table("learning_curves").groupby("seed")["fold"].unique()

    first = by_seed.index[0], by_seed.iloc[0][0]

    def score(seed: int, fold: int) -> np.ndarray:
        path = study.path / f"models/seed-{seed}_fold-{fold}.safetensors"
        try:
            network.module.load_state_dict(load_file(path))
        except (OSError, RuntimeError, SafetensorError):
            raise InputError(f"{path} is missing, damaged, or not a {network.name}.") from None
        if (seed, fold) == first and not _answers_as_it_did(study, network):
            raise InputError(
                f"--model {name} no longer computes what it did in {study.name}, though its own "
                "file is the same. Restore the code that it imports, or train again."
            )
        return network.score(feed)

    scores = [np.mean([score(seed, f) for f in folds], axis=0) for seed, folds in by_seed.items()]
    cases = new._replace(sample=new.sample.cases())
    return predictions(cases, None, np.array(scores), seed=by_seed.index)


def _network_to_use(study: Study, given: str | None) -> str:
    """Return the network's name. Importing a module runs it, so only the user may name one."""
    options = study.manifest["options"]
    trained = str(options["model"])
    if trained in TITLES:
        if given and (":" in given or network_name(given) != trained):
            raise InputError(f"--model {given}: {study.name} trained {trained}. Leave it out.")
        return trained
    if not given:
        raise InputError(
            f"{study.name} trained the network {shorten(trained)}, which is code that it does not "
            "hold. If you have that module and trust it, name it with --model module:Class."
        )
    same_class = given.partition(":")[2] == trained.partition(":")[2]
    if not same_class or source_digest(given) != options.get("model_source"):
        raise InputError(
            f"--model {given} is not the source that {study.name} trained ({shorten(trained)}), so "
            "the weights may not fit it. Restore that file as it was, or train again."
        )
    return given


def _answers_as_it_did(study: Study, network: Network) -> bool:
    """Whether a user's network, with the study's first weights, gives the recorded outputs."""
    recorded = study.summary.get("network_outputs")
    if recorded is None:
        return True
    outputs = outputs_for_fixed_input(network.module, network.name, len(study.summary["channels"]))
    return np.allclose(outputs, recorded, rtol=1e-3, atol=1e-3)
