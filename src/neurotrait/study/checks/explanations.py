"""Whether a variable could account for all that a model's scores say about the target.

It could if three things hold. It is associated with the target. The scores depend on it. And among
people who are alike in it, the scores no longer follow the target significantly. Without the first
two, any variable would seem to explain a weak effect, as the third test has less power than the
study's own. A variable that tells everyone's label needs no test at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.stats import streams
from neurotrait.stats.confounding import (
    PERMUTATIONS,
    SIGNIFICANT,
    FullTest,
    Variable,
    centred_within,
    dependence,
    explained,
    explained_within,
    full_test,
    separates,
    unit_length,
)
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import ALPHA, corrected_p, fixed_p, permute_labels
from neurotrait.stats.strata import crossed
from neurotrait.study.checks.comparison import Claim, is_above_chance
from neurotrait.study.checks.confounds import FEWEST_PEOPLE
from neurotrait.study.targets import HeldOut, Target

COLUMNS = [
    *("confound", "p_partial", "p_full", "r2", "n", "model", "leans"),
    *("r2_partial", "p_partial_fwe", "p_target", "share", "inseparable", "explains_all"),
]
"""Those of `confounds.tsv`."""
TOGETHER = " + "
"""Joins the names of variables that were tested together."""

# The partial test compares people of one class, so it is blind to a variable that hardly varies
# within a class. Accounting for this share of a result then shows the dependence.
_TELLING_SHARE = 1 / 3
_MOST = 0.5
# No confound is held perfectly fixed. So the full test is made as cautious in a separate test set
# as cross-validation requires: without that, 6% of simulated artefacts passed it there.
_WITH_MARGIN = True


class Explanations(NamedTuple):
    """The tests of every variable against every model, in one cohort."""

    table: pd.DataFrame
    """A row for each variable and model, with the `COLUMNS`."""
    of_runs: list[list[str]]
    """For each run of the main model, the nuisance variables that could explain its success."""
    suspects: list[str]
    """The nuisance variables that account for some of a result. Joint rows hold them all fixed."""


class _Held(NamedTuple):
    """The full test of some variables, for each model and for each run of the main one."""

    n_people: int
    p: np.ndarray
    share: np.ndarray
    explains_run: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Explainer:
    """Tests variables against models that scored the same people."""

    models: Mapping[str, HeldOut]
    """The main model comes first."""
    claim: Claim
    variables: Mapping[str, Variable]
    nuisance: Sequence[str]
    """Those of the variables that can decide the verdict."""
    blocks: Sequence[str]
    """Those within which the scores were computed. They are tested over everyone instead."""
    adjusted: Sequence[str]
    """Those of the others that the study's own null allows for."""
    target: Target
    left_out: np.ndarray
    """Each person's fold, if a column decides it. Each such fold's model has its own offset."""
    seed: int

    def explain(self) -> Explanations:
        """Test each variable, and then together those that each account for a part."""
        of_runs: list[list[str]] = [[] for _ in self._main.predicted]
        if not self.variables:
            return Explanations(pd.DataFrame(columns=COLUMNS), of_runs, [])
        partial = self._partial_statistics()
        # One correction, over every variable and every model.
        corrected = corrected_p(np.vstack(list(partial.values()))).reshape(len(partial), -1)

        tables, suspects = [], []
        for name, p_partial_fwe in zip(partial, corrected, strict=True):
            held = self._hold_fixed([name])
            rows = self._rows(name, held, partial[name])
            rows = rows.assign(p_partial_fwe=p_partial_fwe, leans=p_partial_fwe <= ALPHA)
            tables.append(rows)
            is_uncontrolled = name not in [*self.blocks, *self.adjusted]
            if name in self.nuisance and is_uncontrolled and rows["is_suspect"].any():
                suspects.append(name)
                for run in np.flatnonzero(held.explains_run):
                    of_runs[run].append(name)
        table = pd.concat(tables, ignore_index=True)
        table = pd.concat([table, *self._together(table, suspects)], ignore_index=True)
        return Explanations(table[COLUMNS], of_runs, suspects)

    @property
    def _main(self) -> HeldOut:
        return next(iter(self.models.values()))

    @property
    def _significant(self) -> np.ndarray:
        """The main model's significant runs, by their places."""
        runs = self.claim.significant_runs
        return np.empty(0, int) if runs is None else np.flatnonzero(runs)

    @cached_property
    def _tested(self) -> dict[str, HeldOut]:
        """The models, and last the significant runs: among hundreds, a confound would not show."""
        if not len(self._significant):
            return dict(self.models)
        return {**self.models, SIGNIFICANT: self._main.of_runs(self._significant)}

    @cached_property
    def _scores(self) -> np.ndarray:
        """(tested models, people)."""
        return np.array([held_out.mean_score for held_out in self._tested.values()])

    def _people(self, name: str) -> People:
        return self._main.pooled().people if name in self.blocks else self._main.people

    def _cells(self, people: People) -> np.ndarray:
        """Return a code for each person's block and left-out fold."""
        blocks = [] if people.blocks is None else [people.blocks]
        return crossed([self.left_out, *blocks], len(people.truth))

    def _class_cells(self, people: People) -> np.ndarray:
        """Divide those by class."""
        return crossed([self._cells(people), self.target.strata(people.truth)], len(people.truth))

    def _partial_statistics(self) -> dict[str, np.ndarray]:
        """Return each variable's (models, permutations) statistics among people of one class.

        Unless a variable is in the brain data or decides the folds, no training can depend on it.
        So cross-validation needs no correction here.
        """
        rng = streams.CONFOUND_TESTS.generator(self.seed)
        statistics: dict[str, list[np.ndarray]] = {name: [] for name in self.variables}
        for is_block in (False, True):
            names = [name for name in self.variables if (name in self.blocks) == is_block]
            if not names:
                continue
            people = self._people(names[0])
            rows = np.arange(len(people.truth))
            cells = self._class_cells(people)
            orders = permute_labels(rows, people.units, cells, PERMUTATIONS, rng)
            for scores in unit_length(centred_within(self._scores, cells)):
                permuted = scores[orders]
                for name in names:
                    statistics[name].append(dependence(self.variables[name], permuted))
        return {name: np.array(by_model) for name, by_model in statistics.items()}

    @cached_property
    def _labellings(self) -> dict[bool, np.ndarray]:
        """Centred permutations of the labels: within the blocks (False), and across them (True)."""
        rng = streams.CONFOUND_ASSOCIATIONS.generator(self.seed)
        labellings = {}
        for name in {name in self.blocks: name for name in self.variables}.values():
            people = self._people(name)
            cells = self._cells(people)
            permuted = permute_labels(people.truth, people.units, cells, PERMUTATIONS, rng)
            labellings[name in self.blocks] = unit_length(centred_within(1.0 * permuted, cells))
        return labellings

    def _rows(self, name: str, held: _Held, partial: np.ndarray) -> pd.DataFrame:
        """Return one variable's row for each tested model."""
        variable, people = self.variables[name], self._people(name)
        association = dependence(variable, self._labellings[name in self.blocks])
        p_target = fixed_p(association, cross_validated=False)
        is_associated = p_target <= ALPHA
        # What holds in a few people says little of the rest, unless the scores do depend on it.
        is_mostly_known = variable.known.mean() >= _MOST
        is_inseparable = (
            is_associated
            and is_mostly_known
            and separates(variable, people.truth, self._cells(people))
        )

        p_partial = np.array([fixed_p(model, cross_validated=False) for model in partial])
        depends = (p_partial <= ALPHA) | (is_mostly_known & (held.share >= _TELLING_SHARE))
        if SIGNIFICANT in self._tested:
            # A confound that lifts every parcel a little shows in their mean, not in the luckiest.
            depends[-1] |= p_partial[0] <= ALPHA
        is_suspect = self._has_effect(name) & (is_inseparable | (is_associated & depends))
        known = variable.known
        complete, scores = variable.take(known), self._scores[:, known]
        return pd.DataFrame(
            {
                "confound": name,
                "model": list(self._tested),
                "n": held.n_people,
                "r2": explained(complete, scores),
                "r2_partial": explained_within(complete, scores, self._class_cells(people)[known]),
                "p_target": p_target,
                "p_partial": p_partial,
                "p_full": held.p,
                "share": held.share,
                "inseparable": is_inseparable,
                "is_suspect": is_suspect,
                "explains_all": is_suspect & (is_inseparable | ~(held.p <= ALPHA)),
            }
        )

    @cached_property
    def _beats_chance(self) -> np.ndarray:
        """Mark the tested models that have a result to explain."""
        marks = np.array([is_above_chance(self.target, model) for model in self._tested.values()])
        if self.claim.beats_null:
            marks[-1 if SIGNIFICANT in self._tested else 0] = True
        return marks

    def _has_effect(self, name: str) -> np.ndarray:
        """Mark the tested models that have a result which this variable might explain."""
        marks = self._beats_chance.copy()
        if name in self.blocks:
            # The blocks explain no score within them, but may explain one that vanishes there.
            marks[:] = False
            marks[0] = is_above_chance(self.target, self._main.pooled())
        if self.claim.beats_null and name in [*self.blocks, *self.adjusted]:
            marks[0] = False  # its null allowed for this variable
            marks[len(self.models) :] = False
        return marks

    def _hold_fixed(self, names: Sequence[str]) -> _Held:
        """Run the full test of some variables, in the people who have a value for each."""
        people = self._people(names[0])
        also = [] if names[0] in self.blocks else self.adjusted
        confounds = [self.variables[name] for name in dict.fromkeys([*names, *also])]
        known = np.all([confound.known for confound in confounds], axis=0)
        n_models, n_runs = len(self._tested), len(self._main.predicted)
        explains_run = np.zeros(n_runs, bool)
        if known.sum() < FEWEST_PEOPLE or not self.target.varies(people.truth[known]):
            unknown = np.full(n_models, np.nan)
            return _Held(known.sum(), unknown, unknown, explains_run)

        scores = self._scores
        if SIGNIFICANT in self._tested:
            assert self._main.scores is not None
            scores = np.vstack([scores, self._main.scores])
        tested = full_test(
            [confound.take(known) for confound in confounds],
            scores[:, known],
            people.take(known),
            self.target.propensity,
            streams.CONFOUND_TESTS.generator(self.seed),
        )
        by_model = tested.statistics[:n_models]
        p = np.array([fixed_p(row, cross_validated=_WITH_MARGIN) for row in by_model])
        if SIGNIFICANT in self._tested:
            p[-1], explains_run = self._of_significant_runs(tested)
        return _Held(known.sum(), p, tested.share[:n_models], explains_run)

    def _of_significant_runs(self, tested: FullTest) -> tuple[float, np.ndarray]:
        """Return the p that anything is left of the significant runs, and mark those explained.

        The labels chose those runs, so the test is corrected over all runs and their mean.
        """
        n_models, significant = len(self._tested), self._significant
        family = np.vstack([tested.statistics[n_models:], tested.statistics[:1]])
        p = corrected_p(family, cross_validated=_WITH_MARGIN)
        is_explained = np.zeros(len(family) - 1, bool)
        # Among many parcels, some would otherwise be marked for a slight dependence.
        is_mostly_explained = tested.share[n_models:][significant] >= _MOST
        is_explained[significant] = is_mostly_explained & (p[significant] > ALPHA)
        return min(p[significant].min(), p[-1]), is_explained

    def _together(self, table: pd.DataFrame, suspects: Sequence[str]) -> list[pd.DataFrame]:
        """Test the suspects at once, for each model that several explain in part but none fully."""
        rows = table[table["confound"].isin(suspects)]
        by_model = rows.groupby("model")[["is_suspect", "explains_all"]].sum()
        by_model = by_model.reindex(list(self._tested), fill_value=0)
        is_open = ((by_model["is_suspect"] > 1) & (by_model["explains_all"] == 0)).to_numpy()
        if not is_open.any():
            return []
        held = self._hold_fixed(suspects)
        columns = {
            "confound": TOGETHER.join(suspects),
            "model": list(self._tested),
            "n": held.n_people,
            "p_full": held.p,
            "share": held.share,
            "leans": False,
            "inseparable": False,
            "explains_all": held.p > ALPHA,
        }
        return [pd.DataFrame(columns)[is_open]]
