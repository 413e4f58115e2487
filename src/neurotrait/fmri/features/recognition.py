"""What connectomes show: who is there twice, and whether two cohorts' parcels agree."""

import numpy as np

from neurotrait.cohorts.identity import same_person
from neurotrait.cohorts.likeness import Fingerprints, alike_people, people_in_both
from neurotrait.cohorts.overlap import SamePerson, Subset, member_codes, original_ids
from neurotrait.errors import InputError
from neurotrait.fmri.features.agreement import mean_agreement
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.features.parcels import UsableParcels
from neurotrait.fmri.preparing import sketches
from neurotrait.notes import Notes
from neurotrait.tables.ids import ID, bare_id

_MOST_PEOPLE_TO_COMPARE = 300
# With fewer connections than this, being closest to someone proves nothing.
_FEWEST_TO_RECOGNISE = 50


def near_copies(people: Subset, sites: np.ndarray) -> list[tuple[str, str]]:
    """Pair the ids whose connectomes are so alike that they are probably one person, or twins."""
    connections = UsableParcels.of(people).connections
    values = _fingerprints(connections, *_telling(connections, connections.present))
    return alike_people(Fingerprints(values, people.table[ID].tolist(), sites))


def same_data(training: Subset, test: Subset, notes: Notes) -> list[SamePerson]:
    """Pair the ids whose connectomes show them to be one person. Refuse misaligned parcels."""
    parcels = UsableParcels.of(training)
    # What the cohort lacks is noted once its people are settled.
    test_connections = parcels.in_cohort(test, Notes())
    check_alignment(parcels.connections, test_connections, test.name)

    trained = parcels.connections.sketch(test_connections.present)
    tested = test_connections.sketch(test_connections.present)
    pairs = same_person(
        trained,
        list(map(bare_id, original_ids(training.table))),
        tested,
        list(map(bare_id, original_ids(test.table))),
        rich=trained.shape[1] >= _FEWEST_TO_RECOGNISE,
        members=(member_codes(training.table), member_codes(test.table)),
    )
    n_trained = len(trained)
    for first, *others in sketches.copies(np.vstack([trained, tested])):
        if first < n_trained:
            pairs += [(first, row - n_trained) for row in others if row >= n_trained]
    same = [
        SamePerson(training.table[ID].iloc[row], test.table[ID].iloc[test_row])
        for row, test_row in pairs
    ]

    telling = _telling(parcels.connections, test_connections.present)
    second_scans = people_in_both(
        Fingerprints.of(training, _fingerprints(parcels.connections, *telling)),
        Fingerprints.of(test, _fingerprints(test_connections, *telling)),
    )
    return sorted({*same, *second_scans})


def check_alignment(training: Connections, test: Connections, name: str) -> None:
    """Refuse a cohort whose mean connectome is unlike the first one's.

    Across sites and pipelines, aligned means correlate at 0.6 or more. In a wrong order they
    do not correlate at all. Data with no common pattern, or few parcels, cannot be judged.
    """
    if len(training.people) < 2:
        return
    trained = _some_people(training).sketch(test.present)
    tested = _some_people(test).sketch(test.present)
    r, expected = mean_agreement(trained, tested)
    by_chance = 4 / np.sqrt(trained.shape[1])  # four standard errors of a correlation
    share = 0.5 - 0.3 / len(tested)  # single people differ widely in how typical they are
    if expected >= 0.5 and r < min(share * expected, expected - by_chance):
        raise InputError(
            f"The mean connectome of {name} does not agree with the first cohort's (r = {r:.2f}), "
            "so their parcels are not the same, or not in the same order. Prepare both with the "
            "same --atlas, and check the labels in --atlas-names."
        )


def _telling(connections: Connections, parcels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two ends of each connection among `parcels` that goes into a fingerprint."""
    some = connections.subset(sketches.rows_for_a_mean(len(connections.people)))
    rows, columns = sketches.telling_connections(some.mean_correlations(parcels))
    return parcels[rows], parcels[columns]


def _fingerprints(connections: Connections, parcels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return each person's connections between `parcels` and `others`, which are paired."""
    values = np.empty((len(connections.people), len(parcels)), np.float32)
    for parcel in np.unique(parcels):
        values[:, parcels == parcel] = connections.between(parcel, others[parcels == parcel])
    return values


def _some_people(connections: Connections) -> Connections:
    rows = np.linspace(0, len(connections.people) - 1, _MOST_PEOPLE_TO_COMPARE)
    return connections.subset(np.unique(rows.round().astype(int)))
