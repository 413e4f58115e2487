"""What a user meets after installing: the version, the citation, a quick start and completion."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest


def test_the_command_and_the_citation_give_the_packages_version(cli):
    assert cli("--version") == (0, f"{version('neurotrait')}\n", "")
    citation = (Path(__file__).parents[2] / "CITATION.cff").read_text()
    assert f"version: {version('neurotrait')}" in citation.splitlines()


def test_importing_and_help_load_no_numerical_library():
    script = """
import sys
from neurotrait.cli import COMMANDS, run

for name in ["", *COMMANDS]:
    assert run([*name.split(), "--help"]) == 0
assert not {"numpy", "pandas"} & set(sys.modules)

from neurotrait import ResultTable

assert issubclass(ResultTable, sys.modules["pandas"].DataFrame)
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash on PATH")
def test_a_command_that_trained_a_network_exits_silently():
    """An optimiser loads triton, if that is installed, which can report leaks on the way out."""
    script = """
import sys
import torch
from neurotrait.cli import main

torch.optim.AdamW([torch.ones(1, requires_grad=True)]).step()
sys.argv = ["neurotrait", "--version"]
main()
"""
    finished = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert finished.stderr == b""


def test_bash_completes_commands_options_choices_and_paths(tmp_path):
    def run(*command):
        environment = os.environ | {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    def complete(line):
        script = f"""
            . ~/.bashrc
            COMP_WORDS=(neurotrait {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            read -r _ _ function _ < <(complete -p neurotrait)
            "$function"; echo "${{COMPREPLY[@]}}"
        """
        return run("bash", "-c", script).split()

    run(sys.executable, "-m", "neurotrait", "--install-completion", "--shell", "bash")
    (tmp_path / "cohort").mkdir()
    assert complete("fm") == ["fmri"]
    assert complete("eeg se") == ["search"]
    assert complete("fmri study cohort --permutat") == ["--permutations"]
    assert complete("fmri prepare scans --summary e") == ["eigenvariate"]
    assert complete("fmri study coh") == ["cohort"]
