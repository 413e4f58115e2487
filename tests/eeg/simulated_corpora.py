"""Small corpora in the layouts of TUAB, TUEG and NMT.

Women have a 10 Hz rhythm at `ELECTRODES`. Nothing goes with pathology. TUAB and NMT each have 40
people to train on and 24 to test on. TUEG has 24 people, of whom six are in TUAB's training set.
"""

from string import ascii_lowercase
from typing import NamedTuple

import edfio
import numpy as np
import pandas as pd

from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.simulation import signals

ELECTRODES = ["O1", "O2", "P3"]
SECONDS = 18
_RATE = 100
_N_PEOPLE = 64
_N_TRAINING = 40
_IN_TUEG = range(34, 58)


class _Person(NamedTuple):
    number: int
    sex: str
    pathology: str
    split: str

    @classmethod
    def numbered(cls, number):
        sex = "female" if number % 2 else "male"
        pathology = "abnormal" if number % 4 >= 2 else "normal"
        return cls(number, sex, pathology, "train" if number < _N_TRAINING else "eval")

    def temple_id(self, first_letter="a"):
        """Return eight letters, as Temple's ids have."""
        high, low = divmod(self.number, len(ascii_lowercase))
        return f"{first_letter}aaaaa{ascii_lowercase[high]}{ascii_lowercase[low]}"


def write_corpora(root):
    """Write the folders tuh_eeg_abnormal, tuh_eeg and nmt_scalp_eeg_dataset."""
    rng = np.random.default_rng(0)
    people = [_Person.numbered(number) for number in range(_N_PEOPLE)]
    _write_tuab(root / "tuh_eeg_abnormal", people, rng)
    _write_tueg(root / "tuh_eeg", [people[number] for number in _IN_TUEG], rng)
    _write_nmt(root / "nmt_scalp_eeg_dataset", people, rng)


def _write_tuab(folder, people, rng):
    for person in people:
        place = folder / "edf" / person.split / person.pathology / "01_tcp_ar"
        n_visits = 2 if person.number % 3 == 0 else 1
        for visit in range(n_visits):
            path = place / f"{person.temple_id()}_s00{visit}_t000.edf"
            _write_recording(path, person, SCALP + EARS, "EEG {}-REF", rng)


def _write_tueg(folder, people, rng):
    for person in people:
        is_in_tuab = person.split == "train"
        id_ = person.temple_id("a" if is_in_tuab else "b")
        for visit in range(2):
            place = folder / f"edf/000/{id_}/s00{visit}_2003/04_tcp_le_a"
            _write_recording(place / f"{id_}_s00{visit}_t000.edf", person, SCALP, "EEG {}-LE", rng)


def _write_nmt(folder, people, rng):
    rows = []
    for person in people:
        name = f"{person.number + 1:07}.edf"
        path = folder / person.pathology / person.split / name
        _write_recording(path, person, SCALP + EARS, "{}", rng)
        rows.append((name, person.pathology, 30, person.sex, person.split))
    rows.reverse()  # so that joining by position would be wrong
    table = pd.DataFrame(rows, columns=["recordname", "label", "age", "gender", "loc"])
    table.to_csv(folder / "Labels.csv", index=False)


def _write_recording(path, person, channel_names, label_pattern, rng):
    """Write an EDF file, with the person's sex and an age in its header."""
    is_female = person.sex == "female"
    on_scalp = signals.eeg_signals(SECONDS, _RATE, ELECTRODES, 1.5 if is_female else 0.0, rng)
    at_ears = rng.normal(0, 15, (len(EARS), SECONDS * _RATE))
    samples = dict(zip(SCALP + EARS, np.vstack([on_scalp, at_ears]), strict=True))
    channels = [
        edfio.EdfSignal(samples[name], _RATE, label=label_pattern.format(name.upper()))
        for name in channel_names
    ]
    edf = edfio.Edf(channels)
    sex = "F" if is_female else "M"
    edf.local_patient_identification = f"id {sex} 01-JAN-0000 id Age:{rng.integers(20, 80)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    edf.write(path)
