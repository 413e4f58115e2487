"""Applying the networks that a finished study keeps."""

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file

from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.networks.architectures import (
    ARCHITECTURES,
    network_name,
    outputs_for_fixed_input,
    source_digest,
)
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.summary import EegFacts
from neurotrait.errors import InputError, shorten
from neurotrait.storage.folders import Study
from neurotrait.study.models import Application, Scores
from neurotrait.study.summary import read_summary


def weights_file(seed: int, fold: int) -> str:
    """Name a fit's file in a study's folder. Folds count from 1."""
    return f"models/seed-{seed}_fold-{fold}.safetensors"


def apply_saved_networks(application: Application[StoredWindows]) -> Scores:
    """Score new people for each seed, by the mean of that seed's networks."""
    study, windows, device = application.study, application.new.data, application.device
    options = study.manifest["options"]
    name = _network_to_use(study, application.options.model)
    network = Network(name, application.target, windows.n_channels, options["dropout"], device)
    folds_by_seed = study.table("learning_curves").groupby("seed")["fold"].unique()
    _load_weights(network, study, folds_by_seed.index[0], folds_by_seed.iloc[0][0])
    _check_same_outputs(network, study)

    feed = Feed(windows, device, options["batch_size"])
    scores_by_seed = []
    for seed, folds in folds_by_seed.items():
        scores = []
        for fold in folds:
            _load_weights(network, study, seed, fold)
            scores.append(network.score(feed))
        scores_by_seed.append(np.mean(scores, axis=0))
    return Scores(np.array(scores_by_seed), {"seed": folds_by_seed.index})


def _load_weights(network: Network, study: Study, seed: int, fold: int) -> None:
    path = study.path / weights_file(seed, fold)
    try:
        network.module.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError):
        raise InputError(f"{path} is missing, damaged, or not a {network.name}.") from None


def _network_to_use(study: Study, typed: str | None) -> str:
    """Return the network's name. Importing a module runs it, so only the user may name one."""
    options = study.manifest["options"]
    trained = str(options["model"])
    if trained in ARCHITECTURES:
        if typed and (":" in typed or network_name(typed) != trained):
            raise InputError(f"--model {typed}: {study.name} trained {trained}. Leave it out.")
        return trained
    if not typed:
        raise InputError(
            f"{study.name} trained the network {shorten(trained)}, which is code that it does not "
            "hold. If you have that module and trust it, name it with --model module:Class."
        )
    is_same_class = typed.partition(":")[2] == trained.partition(":")[2]
    if not is_same_class or source_digest(typed) != options["model_source"]:
        raise InputError(
            f"--model {typed} is not the source that {study.name} trained ({shorten(trained)}), so "
            "the weights may not fit it. Restore that file as it was, or train again."
        )
    return typed


def _check_same_outputs(network: Network, study: Study) -> None:
    """Refuse a user's network that, with the study's first weights, now gives other outputs."""
    facts = read_summary(study, EegFacts)
    if facts.network_outputs is None:
        return
    outputs = outputs_for_fixed_input(
        network.module, network.name, len(facts.channels), network.target.n_outputs
    )
    if not np.allclose(outputs, facts.network_outputs, rtol=1e-3, atol=1e-3):
        raise InputError(
            f"--model {network.name} no longer computes what it did in {study.name}, though its "
            "own file is the same. Restore the code that it imports, or train again."
        )
