"""Adding to a finished study: anatomy, functional decoding and the grey-matter checks."""

import math
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, check_range
from neurotrait.execution.workers import Workers
from neurotrait.fmri.atlas.catalogue import FSL
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.interpreting import maps
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.grey_matter import read_volumes, volume_atlas
from neurotrait.fmri.interpreting.literature import load_literature
from neurotrait.fmri.interpreting.stability import against_differences
from neurotrait.notes import Notes
from neurotrait.options import Table
from neurotrait.reporting import add_report
from neurotrait.stats.comparisons import below_the_rest, false_discovery, welch
from neurotrait.stats.confounding import PERMUTATIONS
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.draft import Draft, amend_folder
from neurotrait.storage.files import write_json
from neurotrait.storage.folders import Study
from neurotrait.study.permutations import labellings_of
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID

_OWN_TABLES = ("decoding", "volume_correlations", "volume_parcels", "subsamples")


def interpret_study(
    study: Study,
    *,
    top: float,
    anatomy: str | None,
    anatomy_names: str | None,
    literature: str,
    volumes: Table | None,
    matched: Study | None,
    pool: Study,
    subsamples: int,
    workers: Workers,
) -> Study:
    check_range("--top", top, 0.01, 100)
    check_range("--subsamples", subsamples, 3, 1_000)
    prepared = study.summary["cohort_summary"]
    if literature.casefold() != "none" and not prepared.get("adult_template", True):
        raise InputError(
            f"The atlas of {study.name} is in {prepared['space']}, but published coordinates are "
            "in the adult MNI template. Give --decode none."
        )
    parcels = study.parcels.dropna(subset="balanced_accuracy")
    with amend_folder(study, [matched, pool] if matched else []) as draft:
        notes = Notes()
        table, in_all = maps.top_parcels(parcels, top, maps.read_atlas(study.path))
        facts: dict[str, Any] = {}
        if anatomy:
            names = [anatomy_names] if anatomy_names else []
            regions = load_atlases([anatomy], names, space=FSL, overlap="first", notes=notes)
            if regions.layers[0].surfaces:
                raise InputError(f"--anatomy {anatomy} is on the surface. Give a NIfTI atlas.")
            by_label = dict(regions.table[["parcel", "name"]].to_numpy())
            table["regions"] = maps.regions(
                table["parcel"], volume_atlas(study.path), regions.merged(), by_label
            )
            facts["anatomy"] = regions.table["atlas"].iloc[0]
        if literature.casefold() != "none":
            atlas, database = volume_atlas(study.path), load_literature(literature)
            decoded = decode(atlas.arrays[0], atlas.affine, parcels["parcel"].to_numpy(), database)
            draft.table("decoding", decoded)
            found = decoded[decoded["significant"]].sort_values("likelihood", ascending=False)
            table["domains"] = table["parcel"].map(found.groupby("parcel")["domain"].agg("; ".join))
            facts["literature"] = database.source
        if volumes is not None:
            facts["volumes"] = _volumes(draft, study, parcels, volumes, notes)
        if matched:
            facts["matched"] = _subsamples(
                draft, study, parcels, matched, pool, subsamples, workers
            )
        draft.table("top_parcels", table)
        summary = study.summary | {"top_percent": top, "top_in_all": in_all}
        write_json(
            summary | {"interpretation": facts | {"notes": list(notes)}}, draft.file("summary.json")
        )
        add_report(draft, beside=study)
        replaced = [f"{name}.tsv" for name in _OWN_TABLES]
        draft.publish(
            keep_files=[
                n
                for n in study.manifest["files"]
                if n not in replaced and not n.startswith("figures/")
            ]
        )
    return Study.open(study.path)


def _volumes(
    draft: Draft, study: Study, parcels: pd.DataFrame, source: Table, notes: Notes
) -> dict[str, Any]:
    """Relate each parcel's volume to its accuracy, and to who is classified rightly."""
    sample = Sample.of_study(study)
    volumes = read_volumes(source, sample.table, parcels, notes)
    held_out = study.predictions.dropna(subset="fold")
    right = (held_out["truth"] == held_out["predicted"]).set_axis(
        pd.MultiIndex.from_frame(held_out[[ID, "parcel"]])
    )
    right = right.unstack().loc[sample.table[ID], parcels["parcel"]].to_numpy(bool)
    t, _, p = welch(np.where(right, volumes, np.nan), np.where(right, np.nan, volumes))
    means = pd.DataFrame(volumes).groupby(sample.labels).mean().to_numpy()
    table = parcels[["parcel", "name", "balanced_accuracy", "p_fwe"]].assign(
        difference=means[1] - means[0], t=t, p=p, p_fdr=false_discovery(p)
    )
    draft.table("volume_parcels", table)

    table = table.dropna(subset="difference")
    subsets = {
        "all": table,
        "significant": table[table["p_fwe"] <= ALPHA],
        "top 10%": table.nlargest(math.ceil(len(table) / 10), "balanced_accuracy", keep="all"),
    }
    labellings = labellings_of(sample, PERMUTATIONS, study.manifest["options"]["seed"])
    weights, rows = Connections.of_study(study).mean(_places(study, parcels)), []
    for (name, own), kind in product(subsets.items(), ("signed", "absolute")):
        at = parcels.index.get_indexer(own.index)
        accuracy, near = own["balanced_accuracy"].to_numpy(), weights[np.ix_(at, at)]
        found = against_differences(
            accuracy, volumes[:, at], labellings, near, absolute=kind == "absolute"
        )
        rows.append((name, kind, len(own), *found))
    draft.table(
        "volume_correlations", pd.DataFrame(rows, columns=["parcels", "difference", "n", "r", "p"])
    )
    counts = {
        "n_permutations": PERMUTATIONS,
        "n_tested": table["p"].count(),
        "n_uncorrected": (table["p"] < ALPHA).sum(),
        "n_fdr": (table["p_fdr"] < ALPHA).sum(),
    }
    return {name: int(count) for name, count in counts.items()}


def _subsamples(
    draft: Draft,
    study: Study,
    parcels: pd.DataFrame,
    matched: Study,
    pool: Study,
    count: int,
    workers: Workers,
) -> dict[str, Any]:
    """Repeat the cross-validation in random subsamples with the matched sample's class sizes."""
    from neurotrait.fmri.interpreting.resampling import on_rows
    from neurotrait.fmri.models.jobs import Reader, run_jobs

    sample, options = Sample.of_study(pool), study.manifest["options"]
    _check_comparable(study, matched, "--matched")
    _check_comparable(study, pool, "--pool")
    _check_drawn_from(matched, pool)
    sizes = [matched.summary["classes"][name] for name in (sample.positive, sample.negative)]
    reader = Reader(draft.parts, draft.key(pool.manifest["fingerprint"], sizes))
    connections = Connections.of_study(pool)
    places = _places(pool, parcels).tolist()
    jobs = []
    for index in range(count):
        rng = np.random.default_rng([options["seed"], 2, index])
        drawn = [
            rng.permutation(np.flatnonzero(sample.labels == side))[:size]
            for side, size in zip((True, False), sizes, strict=True)
        ]
        rows, own = np.sort(np.concatenate(drawn)), options | {"seed": int(rng.integers(2**32))}
        jobs.append(on_rows(index, reader, places, connections, sample, rows, own))
    run_jobs(jobs, workers, "Subsamples", ["fewer --subsamples"])
    draft.spare_parts = [job.key(place) for job in jobs for place in places]
    scores = np.array([job.gather("scores")[:, 0] for job in jobs])

    theirs = matched.parcels.set_index("parcel")["balanced_accuracy"][parcels["parcel"]].to_numpy()
    spread = {"subsample_mean": scores.mean(0), "subsample_sd": scores.std(0, ddof=1)}
    p = np.array([below_the_rest(*pair) for pair in zip(theirs, scores.T, strict=True)])
    table = parcels[["parcel", "name", "balanced_accuracy", "p_fwe"]]
    draft.table(
        "subsamples",
        table.assign(matched=theirs, **spread, p_lower=p, p_lower_fdr=false_discovery(p)),
    )
    # Parcels at chance only add noise to the comparison.
    chosen = (parcels["p_fwe"] <= ALPHA).to_numpy()
    over = chosen if chosen.any() else ~chosen
    return {
        "name": matched.name,
        "pool": pool.name,
        "n_participants": sum(sizes),
        "over": "significant" if chosen.any() else "all",
        "full": float(parcels["balanced_accuracy"][over].mean()),
        "balanced_accuracy": float(theirs[over].mean()),
        "subsamples": scores[:, over].mean(1).tolist(),
        "p": below_the_rest(theirs[over].mean(), scores[:, over].mean(1)),
        "n_lower": int((false_discovery(p) < ALPHA).sum()),
    }


def _places(study: Study, parcels: pd.DataFrame) -> np.ndarray:
    return pd.Index(study.table("models/parcels")["parcel"]).get_indexer(parcels["parcel"])


def _check_comparable(study: Study, other: Study, option: str) -> None:
    for name in (
        "target",
        "positive",
        "adjust",
        "groups",
        "blocks",
        "within",
        "folds",
        "C",
        "gamma",
        "parcels",
    ):
        ours, theirs = (own.manifest["options"].get(name) for own in (study, other))
        if ours != theirs:
            raise InputError(f"{option} {other.path} has {name} {theirs}, but this study {ours}.")
    ours, theirs = (own.table("models/parcels") for own in (study, other))
    if not ours.equals(theirs):
        raise InputError(f"{option} {other.path} has other usable parcels than this study.")


def _check_drawn_from(matched: Study, pool: Study) -> None:
    """Subsamples of other people would differ from the matched sample by those people's luck."""
    theirs, everyone = matched.people[ID], pool.people[ID]
    if not theirs.isin(everyone).all() or len(theirs) == len(everyone):
        raise InputError(
            f"The {len(theirs)} people of {matched.name} must be a part of the {len(everyone)} of "
            f"{pool.name}. Give --pool a study of everyone from whom they were matched."
        )
