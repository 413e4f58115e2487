"""Every public name is documented, and its examples give what they show."""

import doctest
import inspect
import re
from contextlib import chdir
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import neurotrait
from neurotrait import eeg, fmri
from neurotrait.cli import COMMANDS
from neurotrait.simulation import scans, signals

API_PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def public_names():
    """Return each public function and class by its name after `neurotrait.`."""
    names = {}
    for prefix, module in {"": neurotrait, "fmri.": fmri, "eeg.": eeg}.items():
        for name in module.__all__:
            if not inspect.ismodule(getattr(module, name)):
                names[prefix + name] = getattr(module, name)
    return names


PUBLIC = public_names()
CLASSES = [name for name in PUBLIC if inspect.isclass(PUBLIC[name])]
FUNCTIONS = [name for name in PUBLIC if name not in CLASSES]
MADE_BY_COMMANDS = ["Cohort", "Matching", "ResultTable", "Study"]
METHODS = [
    *(f"{folder}.{name}" for folder in ("Cohort", "Study") for name in ("open", "table", "array")),
    *(f"fmri.ParcelClassifier.{name}" for name in ("fit", "decision_function", "predict")),
    *(f"eeg.ShallowClassifier.{name}" for name in ("fit", "decision_function", "predict")),
    "eeg.ShallowClassifier.predict_proba",
]


def sections(documented):
    """Return the text under each heading of a NumPy-style docstring."""
    _, *pieces = re.split(r"(?m)^(\w+)\n-+\n", inspect.cleandoc(documented.__doc__))
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


def entries(section):
    """Return the names in a section that have a description under them."""
    return re.findall(r"(?m)^(\w+)(?: : .*)?\n {4}\S", section)


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_parameters_and_result(name):
    documented = sections(PUBLIC[name])
    assert entries(documented["Parameters"]) == parameters(PUBLIC[name])
    assert documented["Returns"].strip()
    assert ">>> " in documented["Examples"]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_documents_its_parameters_and_attributes(name):
    documented = sections(PUBLIC[name])
    if name not in MADE_BY_COMMANDS:
        assert entries(documented["Parameters"]) == parameters(PUBLIC[name].__init__)
    assert entries(documented["Attributes"])
    assert ">>> " in documented["Examples"]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_documents_its_parameters_and_result(name):
    class_name, _, method_name = name.rpartition(".")
    method = getattr(PUBLIC[class_name], method_name)
    documented = sections(method)
    assert entries(documented["Parameters"]) == parameters(method)
    assert documented["Returns"].strip()


@pytest.mark.parametrize("name", ["Cohort", "Matching", "Study"])
def test_a_results_attributes_are_the_documented_ones(name):
    result = PUBLIC[name]
    assert is_dataclass(result)
    attributes = {field.name for field in fields(result)} - {"beside", "stamp"}
    for attribute, value in inspect.getmembers(result):
        if isinstance(value, property | cached_property):
            attributes.add(attribute)
    assert set(entries(sections(result)["Attributes"])) == attributes


def test_a_classifiers_fitted_attributes_are_the_documented_ones():
    X = np.random.default_rng(0).standard_normal((20, 3))
    for classifier in (fmri.ParcelClassifier(), eeg.ShallowClassifier(epochs=1, device="cpu")):
        classifier.fit(X, np.arange(20) % 2)
        fitted = {name for name in vars(classifier) if name.endswith("_")}
        assert set(entries(sections(type(classifier))["Attributes"])) == fitted


def test_the_api_page_lists_every_public_name():
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", API_PAGE.read_text("utf-8"))
    assert set(PUBLIC) <= set(re.findall(r"`([\w.]+)", " ".join(first_cells)))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_the_parameters_but_no_returns_or_examples(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    status, shown, _ = cli(*name.split(), "--help")
    documented = sections(COMMANDS[name])
    first_description = documented["Parameters"].splitlines()[1]
    assert status == 0
    assert first_description.strip().replace("`", "") in shown
    for unwanted in ("Returns", "Examples", "import neurotrait"):
        assert unwanted not in shown


def write_fmri_inputs(rng):
    """Write the table, the atlas, and each person's time series and grey-matter map."""
    people = signals.people(40, rng)
    people["site"] = np.where(people.groupby("group").cumcount() % 2 == 0, "north", "south")
    people.to_csv("participants.tsv", sep="\t", index=False)
    atlas = scans.template_atlas(12)
    atlas.to_filename("atlas.nii.gz")
    Path("series").mkdir()
    Path("grey-matter").mkdir()
    for person, group in zip(people["participant_id"], people["group"], strict=True):
        coupling = 0.7 if group == "planted" else 0.0
        np.save(f"series/{person}.npy", signals.parcel_series(200, 12, [1, 5, 9], coupling, rng))
        grey_matter = rng.uniform(0.4, 0.8, atlas.shape).astype(np.float32)
        nib.Nifti1Image(grey_matter, atlas.affine).to_filename(f"grey-matter/mwp1{person}.nii")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, simulate_recordings):
    """The files that the API page names under "The examples"."""
    folder = tmp_path_factory.mktemp("examples")
    simulate_recordings(folder / "recordings")
    with chdir(folder):
        write_fmri_inputs(np.random.default_rng(0))
    return folder


def run_examples(text, name):
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0
    assert failed == 0


@pytest.fixture
def in_folder(inputs, no_figures, monkeypatch):
    """Go to the inputs, and have the examples that write `cohort` and the like run first."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # starting workers would take most of the time
    monkeypatch.chdir(inputs)
    writers = {"cohort": "fmri.prepare", "study": "fmri.study", "eeg-cohort": "eeg.prepare"}
    for folder, name in writers.items():
        if not Path(folder).exists():
            run_examples(PUBLIC[name].__doc__, name)


# The demo takes a minute, so test_docs.py runs its example where a demo has finished.
@pytest.mark.parametrize("name", [name for name in PUBLIC if name != "demo"])
def test_the_examples_give_what_they_show(name, in_folder):
    run_examples(PUBLIC[name].__doc__, name)


def test_the_api_pages_examples_give_what_they_show(in_folder):
    blocks = re.findall(r"```py\w*\n(.*?)```", API_PAGE.read_text("utf-8"), re.S)
    assert all(block.startswith(">>> ") for block in blocks)
    run_examples("\n".join(blocks), API_PAGE.name)
