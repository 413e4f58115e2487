"""Simulated cohorts with a known truth, put through `prepare` and `study`, or through `audit`.

No option of a study's design is given unless an outcome's name says so. To be quick, the studies
fix the SVM, take 99 permutations and a few parcels, train small networks, and write no page.
"""

from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import mne
import numpy as np
import pandas as pd
from null_samples import draw_labels
from outcomes import DEFAULT, Finding
from scipy import special

import neurotrait
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.simulation import signals

_QUICK_FMRI = {"parcels": "1-4", "permutations": 99, "folds": 5, "models": ["none"], "jobs": 1}
_FIXED_SVM = {"C": 1, "gamma": "scale"}
_QUICK_EEG = {
    "seeds": 1,
    "folds": 2,
    "epochs": 15,
    "batch_size": 4,
    "learning_rate": 0.002,
    "jobs": 1,
}
_N_PARCELS = 16
_NOISE = 0.15
"""The standard deviation of a connection, in Fisher z."""


class Simulated(NamedTuple):
    """A participants table, and each person's data as `prepare` takes them."""

    table: pd.DataFrame
    data: list


def _table(labels, rng, **columns):
    """Every table has an age and a sex, which are unrelated to the labels unless `columns` say."""
    n_people = len(labels)
    prefix = rng.integers(10**6)
    return pd.DataFrame(
        {
            "participant_id": [f"P{prefix}x{number}" for number in range(n_people)],
            "dx": np.where(labels, "patient", "control"),
            "age": rng.uniform(20, 70, n_people).round(1),
            "sex": rng.choice(["F", "M"], n_people),
        }
        | columns
    )


def _even_labels(n_people, rng):
    return rng.permutation(n_people) < n_people / 2


def _patterns(count, rng, n_parcels=_N_PARCELS):
    return rng.standard_normal((count, n_parcels, n_parcels))


def _effects(causes, rng):
    """Give each column of (people, causes) a pattern of connections: (people, parcels, parcels)."""
    return np.tensordot(causes, _patterns(causes.shape[1], rng), 1)


def _matrices(shifts, rng, noise=1.0):
    """Return correlation matrices. `shifts`, like `noise`, are in units of the usual noise."""
    z = np.triu(0.2 + _NOISE * (shifts + noise * rng.standard_normal(shifts.shape)), 1)
    return list(np.tanh(z + z.mT) + np.eye(shifts.shape[1]))


def _standard(values):
    return (values - values.mean()) / values.std()


# fMRI cohorts. `effect` is the trait's true effect on a connection, as a root mean square d.


def sites(rng, shares=(0.2, 0.8), effect=0.0):
    """Scanners that differ in offset and noise, each with its own share of patients."""
    site = np.arange(160) % len(shares)
    labels = draw_labels(np.array(shares)[site], rng)
    noise = np.resize([0.85, 1.2, 1, 1.1], len(shares))[site, None, None]
    shifts = 0.7 * _patterns(len(shares), rng)[site] + _effects(effect * labels[:, None], rng)
    return Simulated(_table(labels, rng, site=site + 1), _matrices(shifts, rng, noise))


def twins(rng):
    """Pairs who share their label and half of their variance, named by a family column."""
    family = np.arange(120) // 2
    labels = _even_labels(60, rng)[family]
    table = _table(labels, rng, Family_ID=[f"{5000 + number}_{number}" for number in family])
    return Simulated(table, _matrices(_patterns(60, rng)[family], rng))


def scanned_twice(rng):
    """A third of the people come again under another id, with half of their variance the same."""
    person = np.r_[0:90, 0:30]
    labels = _even_labels(90, rng)[person]
    return Simulated(_table(labels, rng), _matrices(_patterns(90, rng, 30)[person], rng))


def dead_parcel(rng):
    """The first parcel is dead in a third of the patients."""
    labels = _even_labels(160, rng)
    matrices = _matrices(_effects(0.5 * rng.standard_normal((160, 2)), rng), rng)
    for row in np.flatnonzero(labels)[::3][:26]:
        matrices[row][0] = matrices[row][:, 0] = np.nan
    return Simulated(_table(labels, rng), matrices)


def motion(rng, difference=1.2, strength=0.8, pattern=None):
    """Patients move more, by `difference` standard deviations of its logarithm."""
    labels = _even_labels(120, rng)
    restlessness = difference * labels + rng.standard_normal(120)
    if pattern is None:
        pattern = _patterns(1, rng)
    shifts = strength * _standard(restlessness)[:, None, None] * pattern
    table = _table(labels, rng, mean_fd=(0.1 * np.exp(0.5 * restlessness)).round(3))
    return Simulated(table, _matrices(shifts, rng))


def curved_age(rng):
    """The young and the old are patients more often, and their brains are alike too."""
    age = rng.uniform(20, 70, 120)
    extremity = _standard(np.abs(age - 45))
    labels = draw_labels(special.expit(1.5 * extremity), rng)
    matrices = _matrices(_effects(0.8 * extremity[:, None], rng), rng)
    return Simulated(_table(labels, rng, age=age.round(1)), matrices)


def motion_and_age(rng):
    """Two confounds, of which neither accounts for the result by itself."""
    labels = _even_labels(200, rng)
    causes = 1.2 * labels[:, None] + rng.standard_normal((200, 2))
    columns = {"mean_fd": 0.1 * np.exp(0.5 * causes[:, 0]), "age": 40 + 8 * causes[:, 1]}
    matrices = _matrices(_effects(0.8 * (causes - 0.6), rng), rng)
    return Simulated(_table(labels, rng, **columns), matrices)


def days(rng):
    """Each day of scanning has its own offset, and mostly one class."""
    day = np.arange(120) % 12
    labels = draw_labels(np.where(rng.permutation(12) < 6, 0.85, 0.15)[day], rng)
    dates = [f"{number + 5:02}.03.2021 {rng.integers(8, 18)}:00" for number in day]
    matrices = _matrices(0.7 * _patterns(12, rng)[day], rng)
    return Simulated(_table(labels, rng, acq_time=dates), matrices)


def short_scans(rng):
    """Patients' scans are shorter, and so their connections are noisier."""
    labels = _even_labels(120, rng)
    lengths = np.clip(150 * np.exp(0.5 * rng.standard_normal(120) - 1.0 * labels), 30, 400)
    series = [rng.standard_normal((int(length), _N_PARCELS)) for length in lengths]
    return Simulated(_table(labels, rng), series)


def unrelated(rng, effect, share=0.5):
    """Age, sex, motion and site all shape the brain data, but not the labels."""
    labels = rng.permutation(120) < share * 120
    restlessness = rng.standard_normal(120)
    table = _table(labels, rng, mean_fd=0.1 * np.exp(0.5 * restlessness), site=np.arange(120) % 3)
    causes = [_standard(table["age"]), table["sex"] == "F", restlessness, table["site"] == 0]
    causes = np.column_stack([0.4 * np.column_stack(causes), effect * labels]).astype(float)
    return Simulated(table, _matrices(_effects(causes, rng), rng))


def symptoms(rng):
    """The brain follows the illness's severity, which a symptom score measures well."""
    labels = _even_labels(120, rng)
    severity = 2 * labels + rng.standard_normal(120)
    table = _table(labels, rng, symptom_score=(20 + 5 * severity).round())
    return Simulated(table, _matrices(_effects(0.15 * severity[:, None], rng), rng))


# EEG cohorts


def eeg(rng, fault=None, rhythm=0.0):
    """Recordings of 12 s. Patients have a 10 Hz `rhythm`, or most of theirs have a `fault`."""
    labels = _even_labels(32, rng)
    is_faulty = rng.random(32) < np.where(labels, 0.9, 0.1)
    recordings = []
    for is_patient, has_fault in zip(labels, is_faulty, strict=True):
        rate = 1000 if has_fault and fault == "rate" else 128
        microvolts = signals.eeg_signals(12, rate, ["O1", "O2"], rhythm * is_patient, rng)
        if fault == "flat":
            microvolts[SCALP.index("Pz")] += 40 * np.sin(np.arange(12 * rate) * 20 * np.pi / rate)
            microvolts[SCALP.index("Pz")] *= not has_fault
        if has_fault and fault == "mains":  # a poor contact picks up mains and noise together
            hum = 60 * np.sin(np.arange(12 * rate) * 100 * np.pi / rate)
            microvolts += hum + 100 * rng.standard_normal(microvolts.shape)
        info = mne.create_info(list(SCALP), rate, "eeg")
        recordings.append(mne.io.RawArray(1e-6 * microvolts, info, verbose="error"))
    return Simulated(_table(labels, rng), recordings)


# Running the commands


def _without_pages(design):
    """Run a design in a folder of its own, which it takes as its first argument."""

    def run(rng, *arguments, **options):
        with TemporaryDirectory() as folder, patch("neurotrait.reporting.add_report"):
            return design(folder, rng, *arguments, **options)

    return run


def _prepare_fmri(simulated, out):
    by_id = dict(zip(simulated.table["participant_id"], simulated.data, strict=True))
    return neurotrait.fmri.prepare(by_id, participants=simulated.table, out=out, jobs=1)


def _study_fmri(cohort, out, tuned=False, **options):
    options = _QUICK_FMRI | ({} if tuned else _FIXED_SVM) | options
    return neurotrait.fmri.study(cohort, target="dx", out=out, **options).summary


def _outcomes(summary, *, has_effect=False, has_confound=False):
    """A study should be `detected` only with an effect, and `confounded` only with a confound."""
    return {
        "detected": Finding(summary["verdict"] == "detected", has_effect),
        "confounded": Finding(summary["verdict"] == "confounded", has_confound),
    }


@_without_pages
def fmri_verdict(folder, rng, simulate, tuned=False, **truth):
    """The verdict of the default fMRI study."""
    cohort = _prepare_fmri(simulate(rng), f"{folder}/cohort")
    return _outcomes(_study_fmri(cohort, f"{folder}/study", tuned), **truth)


@_without_pages
def fmri_leak(folder, rng, simulate):
    """An artefact that the default study should remove, so that nothing is left to explain."""
    cohort = _prepare_fmri(simulate(rng), f"{folder}/cohort")
    return {"detected": _outcomes(_study_fmri(cohort, f"{folder}/study"))["detected"]}


@_without_pages
def fmri_transfer(folder, rng):
    """A test cohort's verdict, when motion has the same effect in both cohorts."""
    pattern = _patterns(1, rng)
    training = _prepare_fmri(motion(rng, pattern=pattern), f"{folder}/training")
    test = _prepare_fmri(motion(rng, pattern=pattern), f"{folder}/test")
    summary = _study_fmri(training, f"{folder}/study", test=[test])
    return _outcomes(summary["tests"][0], has_confound=True)


@_without_pages
def fmri_power(folder, rng, simulate, manual):
    """How often a true effect is `detected` by default, and with each of the `manual` options."""
    cohort = _prepare_fmri(simulate(rng), f"{folder}/cohort")
    outcomes = {}
    for number, (name, options) in enumerate({DEFAULT: {}, **manual}.items()):
        summary = _study_fmri(cohort, f"{folder}/study{number}", **options)
        outcomes[name] = Finding(summary["verdict"] == "detected", is_true=True)
    return outcomes


@_without_pages
def eeg_verdict(folder, rng, simulate, **truth):
    """The verdict of the default EEG study."""
    table, recordings = simulate(rng)
    cohort = neurotrait.eeg.prepare(
        dict(zip(table["participant_id"], recordings, strict=True)),
        participants=table,
        crop=(0, 12),
        window=6,
        no_asr=True,
        out=f"{folder}/cohort",
        jobs=1,
    )
    study = neurotrait.eeg.study(cohort, target="dx", out=f"{folder}/study", **_QUICK_EEG)
    return _outcomes(study.summary, **truth)


@_without_pages
def audit_verdict(folder, rng, of_head_size, of_sex, difference=1.5, independent=False):
    """A sex classifier's scores, which hold some head size and some other sign of sex."""
    is_male = _even_labels(300, rng)
    head_size = difference * is_male + rng.standard_normal(300)
    scores = of_head_size * _standard(head_size) + of_sex * (is_male - 0.5)
    scores += (0.1 if of_head_size and not of_sex else 1) * rng.standard_normal(300)
    table = _table(is_male, rng, tiv=(1400 + 110 * head_size).round()).drop(columns=["dx", "sex"])
    table["truth"] = np.where(is_male, "M", "F")
    table["predicted"] = np.where(scores > 0, "M", "F")
    table["score"] = -scores
    audit = neurotrait.audit(table, independent=independent, out=f"{folder}/audit")
    return _outcomes(audit.summary, has_effect=of_sex > 0, has_confound=difference > 0)


def _artefact(simulate, tuned=False, **options):
    simulate = partial(simulate, **options)
    return partial(fmri_verdict, simulate=simulate, tuned=tuned, has_confound=True)


def _of_unrelated(effect, **options):
    simulate = partial(unrelated, effect=effect, **options)
    return partial(fmri_verdict, simulate=simulate, has_effect=effect > 0)


def _eeg_artefact(fault):
    return partial(eeg_verdict, simulate=partial(eeg, fault=fault), has_confound=True)


_FOR_SITES = {
    "--harmonise site": {"harmonise": "site"},
    "--adjust site": {"adjust": ["site"]},
    "--leave-out site": {"leave_out": "site"},
}

# A design's name seeds its studies.
DESIGNS = {
    "Verdict: uneven sites alone": partial(fmri_leak, simulate=sites),
    "Verdict: a site for each class": _artefact(sites, shares=(0, 1)),
    "Verdict: twins": partial(fmri_leak, simulate=twins),
    "Verdict: people scanned twice": partial(fmri_leak, simulate=scanned_twice),
    "Verdict: a parcel dead in one class": partial(fmri_leak, simulate=dead_parcel),
    "Verdict: motion alone": _artefact(motion),
    "Verdict: motion alone, tuned": _artefact(motion, tuned=True),
    "Verdict: motion alone, slight difference": _artefact(motion, difference=0.45),
    "Verdict: motion alone, weak effect": _artefact(motion, strength=0.25),
    "Verdict: motion alone, in a test cohort": fmri_transfer,
    "Verdict: U-shaped age alone": _artefact(curved_age),
    "Verdict: motion and age together": _artefact(motion_and_age),
    "Verdict: day of scanning alone": _artefact(days),
    "Verdict: scan length alone": _artefact(short_scans),
    "Verdict: unrelated nuisance, no effect": _of_unrelated(0.0, share=0.3),
    "Verdict: unrelated nuisance, true effect": _of_unrelated(0.25),
    "Verdict: true effect, two uneven sites": partial(
        fmri_power, simulate=partial(sites, effect=0.3), manual=_FOR_SITES
    ),
    "Verdict: true effect, symptom score": partial(
        fmri_power, simulate=symptoms, manual={"--ignore it": {"ignore": ["symptom_score"]}}
    ),
    "Verdict: audit, head size alone": partial(audit_verdict, of_head_size=1, of_sex=0),
    "Verdict: audit, head size alone, --independent": partial(
        audit_verdict, of_head_size=1, of_sex=0, independent=True
    ),
    "Verdict: audit, head size and a true effect": partial(audit_verdict, of_head_size=1, of_sex=1),
    "Verdict: audit, unrelated head size": partial(
        audit_verdict, of_head_size=1, of_sex=0.8, difference=0
    ),
    "Verdict: EEG, flat channel alone": _eeg_artefact("flat"),
    "Verdict: EEG, sampling rate alone": _eeg_artefact("rate"),
    "Verdict: EEG, poor contact alone": _eeg_artefact("mains"),
    "Verdict: EEG, true rhythm": partial(
        eeg_verdict, simulate=partial(eeg, rhythm=0.7), has_effect=True
    ),
}
