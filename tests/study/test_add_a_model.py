"""The models in docs/add-a-model.md work as that page says."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from neurotrait import eeg, fmri
from neurotrait.eeg.models import MODELS as EEG_MODELS
from neurotrait.fmri.models import MODELS as FMRI_MODELS

PAGE = Path(__file__).parents[2] / "docs/add-a-model.md"
pytestmark = pytest.mark.usefixtures("no_figures")


def add_model(name, table, monkeypatch):
    """Install the page's file as a module, and the page's line in the table."""
    text = PAGE.read_text(encoding="utf-8")
    line = re.search(rf'"{name}": "(?P<entry>(?P<module>[\w.]+):\w+)",', text)
    code = re.findall(r"```python\n(.*?)```", text[: line.start()], re.DOTALL)[-1]
    module = ModuleType(line["module"])
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(code, vars(module))
    monkeypatch.setitem(table, name, line["entry"])


def check_found_the_effect(study, name, title):
    assert study.table("models").set_index("model").at[name, "balanced_accuracy"] > 0.7
    assert name in set(study.table("confounds")["model"])
    assert title in study.report.read_text(encoding="utf-8")


def test_the_fmri_model(fmri_cohort, tmp_path, monkeypatch):
    add_model("centroid", FMRI_MODELS, monkeypatch)
    quick = {"permutations": 0, "C": 1, "gamma": "scale", "parcels": 1, "jobs": 1}
    study = fmri.study(fmri_cohort, target="group", models="centroid", out=tmp_path, **quick)
    check_found_the_effect(study, "centroid", "Nearest centroid")


def test_the_eeg_model(eeg_files, tmp_path, monkeypatch):
    add_model("autocorrelation", EEG_MODELS, monkeypatch)
    table = eeg_files / "participants.tsv"
    recipe = {"crop": (0, 12), "window": 6, "no_asr": True, "jobs": 1}
    cohort = eeg.prepare(eeg_files, participants=table, out=tmp_path / "cohort", **recipe)
    quick = {"seeds": 1, "folds": 2, "epochs": 1, "jobs": 1}
    study = eeg.study(cohort, target="group", out=tmp_path / "study", **quick)
    check_found_the_effect(study, "autocorrelation", "Autocorrelation")
