"""Reading another tool's outputs for two classes: its scores, and which class it called."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neurotrait.auditing.options import AuditOptions
from neurotrait.auditing.scores import CONFIDENCE, from_confidence, read_meaning
from neurotrait.errors import InputError, listing, shorten
from neurotrait.notes import Notes
from neurotrait.study.people.sample import Sample
from neurotrait.study.targets import TwoClasses
from neurotrait.tables.codes import value_key, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import numbers
from neurotrait.tables.participants import find_column


def find_role_column(table: pd.DataFrame, role: str, typed: str | None, origin: Path) -> str:
    """Find the column of the truth, the score or the predicted class: as typed, or by its role."""
    try:
        return find_column(table, typed or role, "")
    except InputError:
        alternative = ", or give --threshold" if role == "predicted" else ""
        raise InputError(
            f"{origin} needs the column {shorten(typed or role)}, but has {listing(table, 12)}. "
            f"Name it with --{role}{alternative}."
        ) from None


@dataclass(frozen=True)
class OutputReader:
    """Reads the outputs in a sample's rows. A *call* is True for the positive class."""

    sample: Sample
    options: AuditOptions
    origin: Path
    is_sex: bool
    """Whether the classes are female and male, which have many spellings."""
    notes: Notes

    @property
    def classes(self) -> TwoClasses:
        """The sample's target."""
        assert isinstance(self.sample.target, TwoClasses)
        return self.sample.target

    def read(self, score_column: str | None) -> tuple[pd.Series | None, pd.Series]:
        """Return scores that are high for the positive class, if there are any, and the calls."""
        if score_column is None:
            return None, self._calls()
        scores = numbers(self.sample.table, score_column, f"{self.origin}, column")
        threshold = self.options.threshold
        calls = self._calls() if threshold is None else self._calls_if_readable()
        meaning = self._meaning(scores, calls)
        if meaning == CONFIDENCE:
            scores = self._from_confidence(scores, calls)

        is_reversed = meaning == self.classes.negative
        if threshold is not None:
            # The threshold is on the scores as they stand, whichever class they are for.
            calls = scores <= threshold if is_reversed else scores > threshold
            above = self.classes.negative if is_reversed else self.classes.positive
            self.notes.add(
                f"A score above {threshold:g} was counted as a prediction of the class {above}."
            )
        assert calls is not None
        if is_reversed:
            self.notes.add(
                f"High scores in the table stand for the class {self.classes.negative}, so the "
                "audit reversed their sign."
            )
            return -scores, calls
        return scores, calls

    @property
    def _spelt_as(self) -> str:
        """The name of a column whose values are spelt as the classes are."""
        return "sex" if self.is_sex else ""

    def _calls(self) -> pd.Series:
        """Read the column of predicted classes."""
        table = self.sample.table
        column = find_role_column(table, "predicted", self.options.predicted, self.origin)
        cells = table[column].rename(self._spelt_as)
        names = pd.Series([self.classes.positive, self.classes.negative], name=self._spelt_as)
        as_digits = {"true": "1", "false": "0"}
        predicted = value_keys(cells).replace(as_digits)
        positive, negative = value_keys(names).replace(as_digits)
        unknown = cells[~predicted.isin([positive, negative])]
        if len(unknown):
            raise InputError(
                f"{self.origin}: the prediction for {table[ID][unknown.index[0]]} is "
                f"'{shorten(unknown.iloc[0])}', but must be {' or '.join(names)}, like the truth. "
                "For probabilities, give --score COLUMN --threshold 0.5."
            )
        return predicted == positive

    def _calls_if_readable(self) -> pd.Series | None:
        """With a threshold the predicted classes are not needed, but can explain the scores."""
        try:
            return self._calls()
        except InputError:
            return None

    def _meaning(self, scores: pd.Series, calls: pd.Series | None) -> str:
        """Return the class that high scores stand for, or `CONFIDENCE`."""
        stated = self.options.score_for
        if stated is None:
            if self.options.threshold is not None and calls is not None and calls.nunique() == 1:
                calls = None  # they explain nothing, and the threshold replaces them
            return read_meaning(scores, calls, self.classes, self.origin)
        for meaning in (self.classes.positive, self.classes.negative, CONFIDENCE):
            if value_key(stated, self._spelt_as) == value_key(meaning, self._spelt_as):
                return meaning
        raise InputError(
            f"--score-for must be {self.classes.positive}, {self.classes.negative} or "
            f"{CONFIDENCE}, but is {shorten(stated)}."
        )

    def _from_confidence(self, scores: pd.Series, calls: pd.Series | None) -> pd.Series:
        if calls is None:
            raise InputError(
                f"{self.origin}: a confidence does not say which class was predicted. Name the "
                "column of predicted classes with --predicted."
            )
        self.notes.add(
            "The scores were the confidence in the predicted class, so they were converted to "
            f"scores for {self.classes.positive}."
        )
        return from_confidence(scores, calls)
