"""The demo, the tutorials that follow it, and the pages' links."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from neurotrait import Study

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("demo"), dict(os.environ)
    command = [sys.executable, "-m", "neurotrait"]
    if installed := environment.get("NEUROTRAIT_TEST_COMMAND"):  # CI names the wheel's command
        command = [installed]
        environment.pop("PYTHONPATH", None)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker compiles torch anew
    out = subprocess.check_output([*command, "demo"], cwd=folder, env=environment, text=True)
    return folder / "neurotrait-demo", out


def test_the_demo_finds_what_it_planted(demo):
    folder, out = demo
    assert "simulated" in out
    planted = out.split("among parcels ")[1].split(".")[0]
    assert f"Found: parcels {planted}." in out
    assert "is detectable from the EEG" in out
    assert len(list(folder.glob("*-study/report.html"))) == out.count("Report: ") == 2


@pytest.fixture
def follow(demo, cli, monkeypatch):
    def run(page):
        monkeypatch.chdir(demo[0])
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
        said = ""
        for line in "".join(blocks).replace("\\\n", "").splitlines():
            status, out, error = cli(*shlex.split(line)[1:])
            assert status == 0, error
            said += out
        return said

    return run


def test_the_fmri_tutorial(follow):
    assert "By sex: too few people to tell" in follow("tutorial-fmri.md")
    for name in ("first-look", "across-sites"):
        found = Study.open(name).parcels.query("p_fwe <= 0.05")["parcel"]
        assert len(set(found) & {4, 13, 22, 27, 35}) >= max(2, len(found) - 1)


def test_the_eeg_tutorial(follow):
    assert "is detectable from the EEG" in follow("tutorial-eeg.md")
    strongest = (
        Study.open("rhythm").table("gradients").query("by == 'everyone'").nlargest(2, "gradient")
    )
    assert set(strongest["band"]) == {"alpha"}
    assert set(strongest["channel"]) < {"P3", "Pz", "P4", "O1", "O2"}
    assert Study.open("south-audit").summary["n_participants"] == 20


def test_the_reference_of_commands_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert script["PAGE"].read_text("utf-8") == script["text"](), "run docs/make_commands.py"


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, anchor)
