"""In Python an error names arguments. On the command line, and in folders, flags stay."""

import ast
import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import Cohort, InputError, Study, eeg, fmri
from neurotrait.wording import in_python

pytestmark = pytest.mark.usefixtures("in_tmp_path", "no_figures")

QUICK = {"C": 1, "gamma": "scale", "folds": 2, "permutations": 0, "models": "none", "jobs": 1}


def refusal(function, *arguments, **options):
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        # A name alone.
        ("Choose with --id-column.", "Choose with `id_column`."),
        ("Use fewer --on or --exact columns.", "Use fewer `on` or `exact` columns."),
        ("Give --pool a study (see --task).", "Give `pool` a study (see `task`)."),
        ("--caliper (among the --on columns) x:", "`caliper` (among the `on` columns) x:"),
        ("--networks the data frame must be a table", "`networks` must be a table"),
        # Switches.
        ("Choose another --out, or --overwrite.", "Choose another `out`, or overwrite=True."),
        ("Give --drop-shared to predict.", "Give drop_shared=True to predict."),
        ("Give --drop-shared test.", "Give drop_shared='test'."),
        ("--learning-curve: too few.", "learning_curve=True: too few."),
        ("--augment must be one of True, False.", "`augment` must be one of True, False."),
        # Numbers and pairs.
        ("Use --folds 3 or fewer.", "Use folds=3 or fewer."),
        ("dead (--max-dead 0.1).", "dead (max_dead=0.1)."),
        ("Give --session 01, or --session all.", "Give session='01', or session='all'."),
        ("--crop -5 1e+07: give a first", "crop=(-5, 1e+07): give a first"),
        ("(--band 1 29.5 would keep it)", "(band=(1, 29.5) would keep it)"),
        ("--split 0.6,0.5: give shares", "split='0.6,0.5': give shares"),
        # Text, which often comes from the user's data.
        ("Use --C 1 --gamma scale, and no stack.", "Use C=1, gamma='scale', and no stack."),
        ("Give --repeats seed. If not, --by fold.", "Give repeats='seed'. If not, by='fold'."),
        ("--score-for healthy control or", "score_for='healthy control' or"),
        ("with --where Age (years)=VALUE. If", "with where='Age (years)=VALUE'. If"),
        ("with --where type of scan=A,B.", "with where='type of scan=A,B'."),
        ("with --where 'age!=89+'.", "with where='age!=89+'."),
        ("--codes sex:1=1 says so.", "codes='sex:1=1' says so."),
        ("--models svm, ridge: give", "models='svm, ridge': give"),
        ("Give --time-axis rows (one row each)", "Give time_axis='rows' (one row each)"),
        ("or --time-axis columns.", "or time_axis='columns'."),
        ("--device cuda failed (code=3).", "device='cuda' failed (code=3)."),
        # Commands.
        ("Run `fmri interpret` again.", "Run `fmri.interpret` again."),
        ("`eeg prepare --like FOLDER` follows", "`eeg.prepare(like='FOLDER')` follows"),
    ],
)
def test_flags_become_arguments(message, expected):
    assert in_python(message, {}) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Each Dask worker runs one task at a time: use --nthreads 1.",
        "Normalise them, as fMRIPrep's --output-spaces does.",
        "Its columns are --age, --, a--out.",
        "the value '--seed' of sub-01 is not a plain number",
        "data/--out, --out/data, --out.csv and --out-2 were not read",
    ],
)
def test_what_only_looks_like_one_of_our_flags_stays(message):
    assert in_python(message, {}) == message


@pytest.mark.parametrize(
    ("message", "given", "expected"),
    [
        ("--out a and b is a file.", {"out": Path("a and b")}, "out='a and b' is a file."),
        ("--out a and b is a file.", {"out": "./a and b/"}, "out='a and b' is a file."),
        ("--by Age (y) has 30 values.", {"by": ["Age", "Age (y)"]}, "by='Age (y)' has 30 values."),
        ("--positive 3: the classes", {"positive": "3"}, "positive='3': the classes"),
        ("--positive 3: the classes", {"positive": 3}, "positive=3: the classes"),
        ("--target --seed: no such", {"target": "--seed"}, "target='--seed': no such"),
        ("my --seed exists. Use --out.", {"out": "my --seed"}, "my --seed exists. Use `out`."),
    ],
)
def test_the_callers_values_are_shown_as_given(message, given, expected):
    assert in_python(message, given) == expected


def texts_in(node):
    """Yield each string below a node that is no docstring, with X for whatever is filled in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


@pytest.fixture(scope="module")
def messages():
    """Every text with a flag, in the source that can raise an error from Python."""
    texts = []
    for file in Path(neurotrait.__file__).parent.rglob("*.py"):
        if file.name not in ("cli.py", "wording.py") and "reporting" not in file.parts:
            texts += texts_in(ast.parse(file.read_text("utf-8")))
    return [text for text in texts if re.search(r"--[a-zC]", text)]


def test_every_flag_in_a_message_is_an_argument_or_another_programs(messages):
    assert len(messages) > 150
    reworded = " ".join(in_python(message, {}) for message in messages)
    flags_left = re.findall(r"[ (](--[a-zC][a-z-]*)(?![\w-])", reworded)
    assert set(flags_left) == {"--nthreads", "--output-spaces"}


def test_no_word_of_a_sentence_is_taken_for_a_value(messages):
    """If this fails, add the word to `wording.PROSE`, or to these if it is indeed a value."""
    words = {"columns", "cpu", "cuda", "id", "none", "r", "rows", "scale", "shallow", "test"}
    words |= {"training", "z"}
    for message in messages:
        for value in re.findall(r"\b\w+='([^']*)'", in_python(message, {})):
            assert " " not in value, message
            assert value in words or not re.fullmatch("[a-z]+", value), message


def test_a_command_keeps_both_wordings(fmri_cohort, cli):
    error = refusal(fmri.study, fmri_cohort, target="group", where="site=east", out="study")
    assert str(error).startswith("where='site=east': nobody has site east.")
    assert error.for_command_line.startswith("--where site=east: nobody has site east.")
    flags = ["--target", "group", "--where", "site=east", "--out", "study"]
    assert cli("fmri", "study", fmri_cohort.path, *flags) == (
        1,
        "",
        f"neurotrait: {error.for_command_line}\n",
    )
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.for_command_line) == (str(error), error.for_command_line)


def test_following_the_advice_on_a_switch_works(fmri_cohort):
    table = fmri_cohort.participants
    neurotrait.match(table, target="group", on="age", out="pairs.tsv")
    error = refusal(neurotrait.match, table, target="group", exact="site", out="pairs.tsv")
    assert str(error).endswith("Choose another `out`, or give overwrite=True.")
    neurotrait.match(table, target="group", exact="site", out="pairs.tsv", overwrite=True)


def test_a_pair_and_a_data_frame_are_named_as_python_gives_them(fmri_cohort):
    error = refusal(eeg.prepare, "recordings", band=(40, 2), out="cohort")
    assert str(error).startswith("band=(40, 2): give a lower and an upper edge")
    networks = pd.DataFrame({"parcel": [1]})
    error = refusal(fmri.study, fmri_cohort, target="group", networks=networks, out="s", **QUICK)
    assert str(error).startswith("`networks` must be a table with the columns parcel and network")


def test_a_missing_argument_is_pythons_own_error():
    with pytest.raises(TypeError, match=r"pool\(\) missing .* 'out'"):
        neurotrait.pool(["a", "b"])


@pytest.mark.parametrize(
    ("line", "with_arguments", "with_flags"),
    [
        ("seed = -1", "step 1: `seed` must be between", "step 1: --seed must be between"),
        ('seed = "x"', "Invalid value for `seed`:", "Invalid value for --seed:"),
        ("sead = 1", "`sead`. Did you mean `seed`?", "--sead. Did you mean --seed?"),
        ('family = "a or b"', "Step pairs: family='a or b':", "Step pairs: --family a or b:"),
        ('family = "--seed"', "Step pairs: family='--seed':", "Step pairs: --family --seed:"),
    ],
)
def test_a_plans_errors_are_worded_for_whoever_ran_it(
    line, with_arguments, with_flags, fmri_cohort, cli
):
    fmri_cohort.people.to_csv("people.csv", index=False)
    step = 'name = "pairs"\ncommand = "match"\ntable = "people.csv"\ntarget = "group"\non = "age"'
    Path("plan.toml").write_text(f"[[step]]\n{step}\n{line}\n")
    assert with_arguments in str(refusal(neurotrait.run, "plan.toml", out="out"))
    _, _, printed = cli("run", "plan.toml", "--out", "out")
    assert with_flags in printed


@pytest.fixture
def cohort(fmri_cohort):
    """A copy to damage, in a folder whose name looks like a flag."""
    return Cohort.open(shutil.copytree(fmri_cohort.path, "my --seed copy"))


def test_a_damaged_or_edited_folder(cohort, cli):
    (cohort.path / "connectomes.npy").unlink()
    assert str(refusal(cohort.array, "connectomes")) == (
        f"{cohort.path / 'connectomes.npy'} is missing or damaged. "
        "Write it again with overwrite=True."
    )

    (cohort.path / "parcels.tsv").write_text("parcel\n1\n")
    assert str(refusal(cohort.table, "parcels")).endswith("again with overwrite=True.")
    _, _, printed = cli("fmri", "study", cohort.path, "--target", "group", "--out", "study")
    assert printed.endswith("again with --overwrite.\n")

    (cohort.path / "participants.tsv").write_text("a\tb\n1\t2\n")
    assert str(refusal(lambda: cohort.people)).endswith("Name the column of ids participant_id.")


def test_a_damaged_or_unfinished_study(fmri_cohort):
    study = fmri.study(fmri_cohort, target="group", out="study", **QUICK)
    (study.path / "predictions.tsv").unlink()
    assert str(refusal(study.table, "predictions")).endswith("again with overwrite=True.")

    manifest = study.manifest | {"complete": False, "amending": True}
    (study.path / "neurotrait.json").write_text(json.dumps(manifest))
    assert str(refusal(Study.open, "study")) == "study is unfinished. Run `fmri.interpret` again."


def test_a_classifier_that_fails_while_it_works(monkeypatch):
    def fail(*arguments):
        raise InputError("Use a smaller --C, or --device cpu.")

    X = np.random.default_rng(0).standard_normal((20, 3))
    y = np.arange(20) % 2
    network = eeg.ShallowClassifier(epochs=1, device="cpu").fit(X, y)
    monkeypatch.setattr(type(network.network_), "score", fail)
    monkeypatch.setattr("neurotrait.fmri.estimator.decision_values", fail)
    for error in (refusal(network.predict, X), refusal(fmri.ParcelClassifier().fit, X, y)):
        assert str(error) == "Use a smaller `C`, or device='cpu'."


def test_a_cohorts_reasons_keep_their_flags():
    series = np.random.default_rng(0).standard_normal((4, 100, 6))
    series[0, :, :3] = 0
    people = pd.DataFrame({"participant_id": ["p1", "p2", "p3", "p4"], "sex": [1, 2, 1, 2]})
    scans = dict(zip(people["participant_id"], series, strict=True))
    cohort = fmri.prepare(scans, participants=people, out="cohort", jobs=1)
    assert cohort.excluded["reason"].item().endswith("(--max-dead 0.1)")


def test_a_studys_notes_keep_their_flags(matrix_cohort):
    cohort = matrix_cohort("cohort", sex=np.resize([1, 2], 24))
    study = fmri.study(cohort, target="sex", out="study", **QUICK)
    assert any(note.endswith("again with --codes.") for note in study.summary["notes"])


def test_a_question_about_the_files_says_what_to_look_up(fmri_cohort):
    table = fmri_cohort.participants.rename(columns={"participant_id": "who"})
    options = {"target": "group", "on": "age", "out": "pairs.tsv"}
    asked = str(refusal(neurotrait.match, table, **options))
    assert asked.endswith("give `id_column`. The docs explain this argument as --id-column.")
    assert "--" not in str(refusal(neurotrait.match, table, id_column="whom", **options))
