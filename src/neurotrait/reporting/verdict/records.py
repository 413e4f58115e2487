"""What a first screen is made from, and what it is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from neurotrait.reporting.words import joined
from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.columns import TREND
from neurotrait.study.checks.explanations import COLUMNS
from neurotrait.study.summary import CheckedSummary, TestCohortSummary, Verdict
from neurotrait.study.targets import Target, stored_target

VERDICT_NAMES = {
    Verdict.DETECTED: "Detected",
    Verdict.CONFOUNDED: "Confounded",
    Verdict.NOT_DETECTED: "Not detected",
    Verdict.INCONCLUSIVE: "Inconclusive",
}


class Effect(NamedTuple):
    """A kind of study's own words for its main result in one cohort."""

    where: str
    """What follows 'is detectable' or 'was not detected', such as 'in 5 of 40 parcels'."""
    sentences: list[str]
    """The effect with its interval."""
    n_scored: int
    """How many held-out people it rests on."""


@dataclass(frozen=True)
class Judged:
    """One cohort of a study or an audit, with its verdict and the tables that it rests on."""

    study: Study
    summary: CheckedSummary
    """The whole study's."""
    test: TestCohortSummary | None
    """None for the people whom the study is about."""
    effect: Effect

    @property
    def cohort(self) -> CheckedSummary | TestCohortSummary:
        """This cohort's part of the summary."""
        return self.test or self.summary

    @property
    def name(self) -> str:
        """A test cohort's name. The people whom the study is about need none."""
        return self.test.name if self.test else ""

    @property
    def is_audit(self) -> bool:
        return self.study.kind == Kind.AUDIT

    @property
    def options(self) -> dict[str, Any]:
        """The command's options, as the manifest records them."""
        return self.study.manifest["options"]

    @property
    def target(self) -> Target:
        return stored_target(self.summary)

    @cached_property
    def confounds(self) -> pd.DataFrame:
        """Every variable's tests against every model.

        `column` names the column behind a variable, and `is_joint` marks the tests of several.
        """
        tests = self._table("confounds", COLUMNS)
        return tests.assign(
            column=tests["confound"].astype("str").str.removesuffix(TREND),
            is_joint=tests["p_partial"].isna(),
        ).astype({"leans": bool, "explains_all": bool})

    @cached_property
    def means(self) -> pd.DataFrame:
        """The numbers' means in each class."""
        return self._table("confound_means", ["confound", "class", "mean"])

    @property
    def deciding_model(self) -> str | None:
        """The model whose tests decide the verdict."""
        if (self.confounds["model"] == SIGNIFICANT).any():
            return SIGNIFICANT
        return self.summary.checks.main_model if self.summary.checks else None

    @cached_property
    def models(self) -> pd.DataFrame:
        """This cohort's columns of `models.tsv`, indexed by model and without their suffix."""
        if not self.study.has("models.tsv"):
            return pd.DataFrame()
        models = self.study.table("models").set_index("model")
        suffix = f"_{self.test.name}" if self.test else ""
        names = [self.target.measure, "ci_low", "ci_high", "one_class", "pooled"]
        columns = models.reindex(columns=[name + suffix for name in names])
        scored = columns.set_axis(names, axis=1).dropna(subset=self.target.measure)
        return scored.assign(one_class=scored["one_class"].eq(True))

    def titles(self, models: Iterable[str]) -> str:
        """Name some models within a sentence."""
        return joined(f"“{self.summary.model_titles[name]}”" for name in models)

    def _table(self, name: str, columns_if_absent: list[str]) -> pd.DataFrame:
        file = f"test_{name}" if self.test else name
        if not self.study.has(f"{file}.tsv"):
            return pd.DataFrame(columns=columns_if_absent)
        table = self.study.table(file)
        return table[table["cohort"] == self.test.name] if self.test else table


class Item(NamedTuple):
    """One labelled paragraph of a first screen."""

    label: str
    text: str
    """A whole command in it stands between backticks."""
    verdict: Verdict | None = None
    """A test cohort's own."""


class FirstScreen(NamedTuple):
    """What a study or an audit says first, on its page and in the terminal."""

    verdict: Verdict
    headline: str
    items: list[Item]

    def lines(self) -> list[str]:
        """Lay it out as plain text."""
        lines = [f"{VERDICT_NAMES[self.verdict]}. {self.headline}"]
        for item in self.items:
            verdict = f"{VERDICT_NAMES[item.verdict]}. " if item.verdict else ""
            lines.append(f"  {item.label}: {verdict}{item.text}")
        return lines
