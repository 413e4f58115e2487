"""What a study's folder and page give away, and what a received folder can make us do."""

import base64
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, eeg, fmri

QUICK = {
    "target": "group",
    "C": 1,
    "gamma": "scale",
    "folds": 3,
    "permutations": 0,
    "jobs": 1,
    "models": "none",
    "parcels": "1-2",
}
NETWORK = """
from torch import nn
from my_layers import squash

class Net(nn.Module):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__()
        self.last = nn.Linear(n_chans, n_outputs)

    def forward(self, x):
        return self.last(squash(x).mean(2))
"""
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def words_of(page):
    """Return a page's text, with that of its figures but not their coordinates."""
    html = page.read_text("utf-8")
    encoded = re.compile(r'base64,([^"]*)')
    words = [encoded.sub("", html)]
    for figure in encoded.findall(html):
        # Matplotlib draws a label as shapes, and puts its text in a comment.
        words += re.findall(r"<!-- (.*?) -->", base64.b64decode(figure).decode())
    return " ".join(words)


@pytest.fixture
def telling_cohort(tmp_path):
    """A cohort with every kind of loss and note. Its ids hold QQ, and its secrets Zz."""
    rng = np.random.default_rng(0)
    ids = [f"QQ{number:03}" for number in range(40)]
    raw = tmp_path / "Zzfolder"
    raw.mkdir()
    for name in [*ids[:-1], "QQ000_run-2", "Zzstray"]:
        series = rng.normal(size=(60, 12))
        if name == "QQ005":
            series[:, 1] = 0  # a dead parcel
        np.save(raw / f"{name}.npy", series)
    shutil.copy(raw / "QQ006.npy", raw / "QQ007.npy")
    (raw / "QQ008.npy").write_text("Zzcontent")
    table = pd.DataFrame(
        {
            "participant_id": ids,
            "group": np.resize(["patient", "control"], 40),
            "name": [f"Zzname{number}" for number in range(40)],
            "record": [f"777{number:03}" for number in rng.permutation(40)],
            "family": [f"Zzfamily{number // 2}" for number in range(40)],
            "hiv": ["pos", *["neg"] * 39],
            "age": [30, 11.1, 97.6, *rng.integers(25, 60, 37)],
            "ward": ["a", "a", "a", None, "QQward", *np.resize(["a", "a", "b", "b"], 35)],
        }
    )
    table.to_csv("Zzpeople.tsv", sep="\t", index=False)
    return fmri.prepare(raw, participants="Zzpeople.tsv", out="cohort", jobs=1)


def test_a_study_keeps_what_it_used_and_its_page_names_nobody(telling_cohort, tmp_path):
    all_but_last = telling_cohort.people["participant_id"][:-1]
    pd.DataFrame({"participant_id": [*all_but_last, "QQ9"]}).to_csv("QQlist.csv", index=False)
    where = ["hiv=neg", "participant_id!=QQ011", "name!=Zzname12", "family!=Zzfamily7"]
    options = {"where": where, "by": ["age", "ward"], "participants": "QQlist.csv"}
    study = fmri.study(telling_cohort, out="study", **options, **QUICK)
    audit = neurotrait.audit(study, by=["age", "ward"], confound="record", out="audit")
    measured = ["dead_parcels", "n_volumes"]
    assert list(study.participants) == [
        "participant_id",
        "group",
        "family",
        "age",
        "ward",
        *measured,
    ]
    assert {"QQ000", "QQ008", "QQ011"} < set(study.excluded["participant_id"])
    for path in filter(Path.is_file, study.path.rglob("*")):
        content = path.read_bytes()
        if path.name == "participants.tsv":  # the families were the groups
            content = content.replace(b"Zzfamily", b"")
        if path.suffix not in (".html", ".svg", ".npy"):  # binary data could spell anything
            assert b"Zz" not in content, path
        assert str(tmp_path).encode() not in content, path
    for page in (study.report, audit.report):
        words = words_of(page)
        assert not re.findall(r"QQ\w*|Zz\w*|\.npy", words)
        assert not re.findall(r"\b(?:11\.1|97\.6)\b(?!%)", words)  # the lowest and highest age
    text = words_of(study.report)
    assert "does not meet hiv=neg</td><td>1<" in text
    assert "2 people did not get into the cohort. Reason: a duplicate of another file" in text
    assert "Several files were found for 1 person" in text
    assert "identify people" in words_of(telling_cohort.report)


@pytest.mark.usefixtures("no_figures")
def test_a_study_of_a_pool_holds_no_path(matrix_cohort, tmp_path):
    pool = neurotrait.pool([matrix_cohort("a"), matrix_cohort("b", seed=1)], out="pool")
    study = fmri.study(pool, test=matrix_cohort("c", seed=2), out="study", **QUICK)
    for name in ("summary.json", "neurotrait.json", "report.html"):
        assert tmp_path.name not in study.file(name).read_text("utf-8")
    with pytest.raises(InputError, match="24 people whose id"):
        neurotrait.predict(study, "a", out="p.tsv")


@pytest.mark.usefixtures("no_figures")
def test_an_audit_gets_further_columns_from_the_cohort_or_a_table(matrix_cohort):
    cohort = matrix_cohort("data/cohort", hand=np.repeat(["left", "right"], [9, 15]))
    people = cohort.people
    fmri.study(cohort, where="participant_id!=datacohort00", out="results/study", **QUICK)

    def subgroup_sizes(**options):
        audit = neurotrait.audit("results/study", by="hand", out="a", overwrite=True, **options)
        return list(audit.table("subgroups")["n"])

    assert subgroup_sizes() == [8, 15]
    Path("data").rename("moved")
    with pytest.raises(InputError, match="has no column hand.*participants"):
        subgroup_sizes()
    assert (
        subgroup_sizes(participants="moved/cohort")
        == subgroup_sizes(participants=people[::-1])
        == [8, 15]
    )
    with pytest.raises(InputError, match="another input"):
        subgroup_sizes(participants=matrix_cohort("other", seed=1))
    # Other people, under the same ids and in the same place.
    matrix_cohort("data/cohort", seed=2, group=people["group"][::-1].to_numpy(), hand="left")
    with pytest.raises(InputError, match="cohort was not found"):
        subgroup_sizes()


@pytest.mark.usefixtures("no_figures")
def test_a_users_network_runs_only_if_named_and_unchanged(eeg_files, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, text):
        """Write a module, and forget those that were imported."""
        Path(f"{name}.py").write_text(text)
        for module in ("my_net", "my_layers"):
            sys.modules.pop(module, None)

    write("my_layers", "def squash(x): return x.abs()")
    write("my_net", NETWORK)
    cohort = eeg.prepare(eeg_files, crop=(0, 6), window=6, no_asr=True, out="cohort", jobs=1)
    options = {
        "target": "group",
        "where": "site!=a",
        "seeds": 1,
        "folds": 2,
        "epochs": 1,
        "jobs": 1,
    }
    study = eeg.study(cohort, model="my_net:Net", out="study", **options)

    def predict(**options):
        return neurotrait.predict(study, cohort, where="site=a", out="p.tsv", **options)

    write("my_net", NETWORK)
    with pytest.raises(InputError, match="name it with model="):
        predict()
    assert "my_net" not in sys.modules
    assert predict(model="my_net:Net")["score"].nunique() == 8
    write("my_layers", "def squash(x): return -x.abs()")
    with pytest.raises(InputError, match="no longer computes"):
        predict(model="my_net:Net")
    write("my_net", NETWORK.replace("mean", "std"))
    with pytest.raises(InputError, match="is not the source"):
        predict(model="my_net:Net")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ["figures", "parts", ".neurotrait.staging", "models"])
def test_nothing_is_written_through_a_link(matrix_cohort, tmp_path, name):
    cohort = matrix_cohort("cohort")
    study = fmri.study(cohort, out="study", **QUICK)
    outside = tmp_path / "outside"
    link = study.path / name
    if link.exists():
        link.rename(outside)
    else:
        outside.mkdir()
    link.symlink_to(outside)
    before = {path: path.stat().st_ino for path in outside.iterdir()}

    commands = [partial(fmri.study, cohort, out="study", overwrite=True, **QUICK)]
    if name != "models":
        commands.append(partial(fmri.interpret, study, decode="none"))
    if name == "figures":
        commands.append(partial(neurotrait.report, study))
    for command in commands:
        with pytest.raises(InputError, match="nothing is written outside a folder"):
            command()
    assert before == {path: path.stat().st_ino for path in outside.iterdir()}
