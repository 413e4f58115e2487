"""The demo, the tutorials that follow it, and the pages' links."""

import doctest
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import neurotrait
from neurotrait import Study

ROOT = Path(__file__).parents[2]


class Demo(NamedTuple):
    folder: Path
    printed: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Run the demo as a user does, with its figures and its worker processes."""
    parent = tmp_path_factory.mktemp("demo")
    environment = dict(os.environ)
    command = [sys.executable, "-m", "neurotrait"]
    if environment.get("NEUROTRAIT_TEST_COMMAND"):  # CI names the wheel's command
        command = [environment["NEUROTRAIT_TEST_COMMAND"]]
        environment.pop("PYTHONPATH", None)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker compiles torch anew
    printed = subprocess.check_output([*command, "demo"], cwd=parent, env=environment, text=True)
    return Demo(parent / "neurotrait-demo", printed)


def test_the_demo_finds_what_it_planted(demo):
    assert "simulated" in demo.printed
    planted = re.search(r"parcels ([\d, ]+) are coupled", demo.printed)[1]
    assert f"The study's significant parcels are: {planted}." in demo.printed
    verdicts = re.findall(r"(?m)^(Detected|Confounded|Not detected|Inconclusive)\. ", demo.printed)
    assert verdicts == ["Detected", "Detected", "Confounded"]
    assert "Caution" not in demo.printed.partition("3. A confound")[0]
    assert demo.printed.count("Report: ") == 3
    assert len(list(demo.folder.glob("*-study/report.html"))) == 3


def test_the_demos_example_gives_what_it_shows(demo, no_figures, monkeypatch):
    monkeypatch.chdir(demo.folder.parent)  # where it resumes, and so takes no time
    (examples,) = doctest.DocTestFinder().find(neurotrait.demo, globs={})
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0
    assert failed == 0


@pytest.fixture
def follow(demo, cli, no_figures, monkeypatch):
    """Run a tutorial's commands in the demo's folder, and return all that they print."""
    monkeypatch.chdir(demo.folder)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # the demo has already used workers

    def run(page):
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
        all_printed = ""
        for line in "".join(blocks).replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            assert program == "neurotrait"
            status, printed, error = cli(*arguments)
            assert status == 0, error
            all_printed += printed
        return all_printed

    return run


def test_the_fmri_tutorial(follow):
    assert "too few people to tell whether accuracy differs by sex" in follow("tutorial-fmri.md")
    planted = {4, 13, 22, 27, 35}
    for name in ("first-look", "across-sites"):
        significant = set(Study.open(name).parcels.query("p_fwe <= 0.05")["parcel"])
        assert len(significant & planted) >= 2
        assert len(significant - planted) <= 1
        assert Study.open(name).summary["verdict"] == "detected"
    assert Study.open("without-motion").summary["verdict"] == "not_detected"


def test_the_eeg_tutorial(follow):
    assert "is detectable from the EEG" in follow("tutorial-eeg.md")
    assert list(Study.open("rhythm").table("band_removal").query("is_needed")["band"]) == ["alpha"]
    gradients = Study.open("rhythm").table("gradients").query("by == 'everyone'")
    strongest = gradients.nlargest(2, "gradient")
    assert set(strongest["band"]) == {"alpha"}
    assert set(strongest["channel"]) < {"P3", "Pz", "P4", "O1", "O2"}
    assert Study.open("south-audit").summary["n_participants"] == 20


def test_the_reference_of_commands_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert script["PAGE"].read_text("utf-8") == script["text"](), "run docs/make_commands.py"


def anchors_of(page):
    """Return the anchor that each of a page's headings gets."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8").lower())
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)]*)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), (page.name, link)
            if anchor:
                assert anchor in anchors_of(target), (page.name, link)
