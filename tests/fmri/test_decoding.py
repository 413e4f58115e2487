"""Functional decoding of a made-up atlas and Sleuth exports, against a naive loop."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.literature import load_literature

pytestmark = pytest.mark.filterwarnings("error")

# Each parcel is a cube, given by its lowest corner in mm. The labels have gaps and no order.
SIDE = 20
CORNERS = {
    7: (-40, -20, 0),
    2: (20, -20, 0),
    30: (-20, 0, 0),
    11: (0, 0, 0),
    5: (20, 0, 20),
    9: (-40, 0, 20),
}
PLANTED = 7
UNREPORTED = 5
NOT_DECODED = 9
LABELS = [label for label in CORNERS if label != NOT_DECODED]
DOMAIN_SIZES = {"action": 90, "memory": 60, "pain": 120, "taste": 8}
# Voxels of 2 mm with x running backwards, which cover x from -40 to 40, y -20 to 20 and z 0 to 40.
SHAPE = (40, 20, 20)
AFFINE = np.array([[-2, 0, 0, 39], [0, 2, 0, -19], [0, 0, 2, 1], [0, 0, 0, 1]])


class Experiment(NamedTuple):
    title: str
    domains: set
    foci: list


def is_in(label, focus):
    corner = np.array(CORNERS[label])
    return bool(np.all((corner < focus) & (focus < corner + SIDE)))


def has_focus_in(label, experiment):
    return any(is_in(label, focus) for focus in experiment.foci)


def focus_in(label, rng):
    return CORNERS[label] + rng.integers(SIDE, size=3) + 0.5


def atlas_volume():
    volume = np.zeros(SHAPE, np.int16)
    x, y, z = np.meshgrid(
        np.arange(39, -40, -2), np.arange(-19, 20, 2), np.arange(1, 40, 2), indexing="ij"
    )
    centres = np.stack([x, y, z], axis=-1)
    for label, corner in CORNERS.items():
        volume[((centres > corner) & (centres < np.add(corner, SIDE))).all(-1)] = label
    return volume


def noise_experiments(rng):
    """Scatter foci in parcels, between them and outside the volume, whatever the domain."""
    experiments = []
    for domain, size in DOMAIN_SIZES.items():
        for number in range(size):
            # No focus lies on the border of two voxels.
            foci = rng.integers((-44, -24, -4), (44, 24, 30), (rng.integers(2, 9), 3)) + 0.5
            foci = [focus for focus in foci if not is_in(UNREPORTED, focus)]
            domains = {domain, "action"} if number % 10 == 0 else {domain}
            experiments.append(Experiment(f"{domain} {number}", domains, foci))
    return experiments


def planted_experiments(rng):
    """Add foci in one parcel to most of the memory experiments."""
    experiments = noise_experiments(rng)
    for experiment in experiments:
        if "memory" in experiment.domains and rng.random() < 0.8:
            # An experiment counts once, however many of its foci are in a parcel.
            experiment.foci.extend([focus_in(PLANTED, rng), focus_in(PLANTED, rng)])
    return experiments


def decode_exports(experiments, folder):
    """Write an export for each domain, and decode the atlas with them."""
    for domain in DOMAIN_SIZES:
        lines = ["// Reference=MNI"]
        for experiment in experiments:
            if domain in experiment.domains:
                lines += [f"// {experiment.title}", "// Subjects=12"]
                lines += [f"{x}\t{y}\t{z}" for x, y, z in experiment.foci]
                lines.append("")
        (folder / f"{domain}.txt").write_text("\n".join(lines))
    table = decode(atlas_volume(), AFFINE, np.array(LABELS), load_literature(str(folder)))
    return table.set_index(["parcel", "domain"])


def decode_naively(label, experiments):
    """Return one parcel's rows, by the formulas of NiMARE's `brainmap_decode`."""
    is_selected = [has_focus_in(label, experiment) for experiment in experiments]
    p_activation = sum(is_selected) / sum(len(experiment.foci) for experiment in experiments)
    rows = {}
    for domain in DOMAIN_SIZES:
        counts = {(True, True): 0, (True, False): 0, (False, True): 0, (False, False): 0}
        n_foci = 0
        for experiment, selected in zip(experiments, is_selected, strict=True):
            counts[selected, domain in experiment.domains] += 1
            if domain in experiment.domains:
                n_foci += len(experiment.foci)
        k = counts[True, True]
        forward = stats.binomtest(k, n_foci, p_activation, alternative="greater")
        reverse = stats.chi2_contingency(pd.Series(counts).unstack(), correction=False)
        n_in_domain = k + counts[False, True]
        rows[domain] = {
            "n_experiments": k,
            "likelihood": k / n_foci / p_activation,
            "p_forward": forward.pvalue if k >= 5 else 1.0,
            "probability": k / n_foci * n_in_domain,
            "p_reverse": reverse.pvalue if k >= 5 else 1.0,
            "above_chance": k / n_in_domain > np.mean(is_selected),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("domain")
    table["probability"] /= table["probability"].sum()
    table["p_forward"] = stats.false_discovery_control(table["p_forward"])
    table["p_reverse"] = stats.false_discovery_control(table["p_reverse"])
    passes_both = (table["p_forward"] < 0.05) & (table["p_reverse"] < 0.05)
    table["significant"] = passes_both & table.pop("above_chance")
    return table


@pytest.fixture(scope="module")
def experiments():
    return planted_experiments(np.random.default_rng(0))


@pytest.fixture(scope="module")
def decoded(experiments, tmp_path_factory):
    return decode_exports(experiments, tmp_path_factory.mktemp("sleuth"))


@pytest.mark.parametrize("label", [label for label in LABELS if label != UNREPORTED])
def test_decoding_equals_a_naive_loop_over_experiments(experiments, decoded, label):
    expected = decode_naively(label, experiments)
    pd.testing.assert_frame_equal(decoded.loc[label], expected, rtol=1e-9, atol=0)


def test_only_the_planted_domain_is_significant_and_only_in_its_parcel(decoded):
    rows = decoded.loc[PLANTED]
    assert list(rows.index[rows["significant"]]) == ["memory"]
    assert rows["likelihood"].idxmax() == "memory"
    assert decoded["significant"].sum() == 1


def test_noise_gives_no_parcel_a_function(tmp_path):
    decoded = decode_exports(noise_experiments(np.random.default_rng(1)), tmp_path)
    assert (decoded["n_experiments"] >= 5).sum() >= 12
    assert not decoded["significant"].any()


def test_a_parcel_without_foci_has_no_result(decoded):
    rows = decoded.loc[UNREPORTED]
    assert (rows["n_experiments"] == 0).all()
    assert rows[["likelihood", "probability"]].isna().all(axis=None)
    assert (rows[["p_forward", "p_reverse"]] == 1).all(axis=None)
    assert not rows["significant"].any()


def experiments_with_hits(domain, count, hits, other_foci=1):
    """Return experiments of which the first `hits` have a focus in the planted parcel."""
    inside = np.add(CORNERS[PLANTED], 5.5)
    experiments = []
    for number in range(count):
        foci = [(90, 90, 90)] * other_foci
        if number < hits:
            foci.append(inside)
        experiments.append(Experiment(f"{domain} {number}", {domain}, foci))
    return experiments


def test_fewer_than_five_experiments_are_not_tested(tmp_path):
    experiments = [
        *experiments_with_hits("action", 100, hits=0),
        *experiments_with_hits("pain", 100, hits=0),
        *experiments_with_hits("memory", 5, hits=5),
        *experiments_with_hits("taste", 4, hits=4),
    ]
    rows = decode_exports(experiments, tmp_path).loc[PLANTED]
    assert rows.loc["memory", "significant"]
    assert rows.loc["taste", ["p_forward", "p_reverse"]].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("memory", "others", "passed"),
    [
        ({"hits": 21, "other_foci": 1}, {"hits": 20, "other_foci": 20}, "p_forward"),
        ({"hits": 38, "other_foci": 20}, {"hits": 10, "other_foci": 1}, "p_reverse"),
    ],
)
def test_one_direction_of_inference_is_not_enough(tmp_path, memory, others, passed):
    experiments = experiments_with_hits("memory", 40, **memory)
    for domain in ("action", "pain", "taste"):
        experiments += experiments_with_hits(domain, 40, **others)
    row = decode_exports(experiments, tmp_path).loc[PLANTED, "memory"]
    assert row[passed] < 0.001
    assert not row["significant"]


def test_a_domain_that_avoids_a_parcel_is_not_its_function(tmp_path):
    # Memory's experiments reach the parcel least often. But they report so few foci that, focus
    # for focus, they reach it most, and both tests pass.
    experiments = [
        *experiments_with_hits("action", 40, hits=38, other_foci=20),
        *experiments_with_hits("pain", 40, hits=38, other_foci=20),
        *experiments_with_hits("taste", 40, hits=38, other_foci=20),
        *experiments_with_hits("memory", 40, hits=20),
    ]
    row = decode_exports(experiments, tmp_path).loc[PLANTED, "memory"]
    assert row["p_forward"] < 0.001
    assert row["p_reverse"] < 0.001
    assert not row["significant"]


def test_an_experiment_is_known_again_by_its_title_and_its_foci(tmp_path):
    (tmp_path / "action.txt").write_text(
        "// Reference=MNI\n// Lee\n40 -20 50\n-6 10 0\n\n// Kim\n10 10 10\n"
    )
    # Lee's foci again, a different experiment by Kim, and Kim's focus under another title.
    (tmp_path / "pain.txt").write_text(
        "// Reference=Talairach\n// Lee\n36 -24 47\n-7 8 4\n\n// Kim\n8 30 13\n\n// Ray\n8 7 13\n"
    )
    literature = load_literature(str(tmp_path))
    assert literature.domains.to_dict("list") == {
        "action": [True, True, False, False],
        "pain": [True, False, True, True],
    }
    assert literature.experiments.tolist() == [0, 0, 1, 2, 3]
    np.testing.assert_allclose(literature.foci[-1], [10, 10, 10], atol=0.5)
