"""Options are checked in one place, and are the same from Python, the command line and a plan."""

from dataclasses import MISSING, FrozenInstanceError, fields
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, fmri
from neurotrait.api.steps import STEPS
from neurotrait.cli import COMMANDS, build_app
from neurotrait.options import Options
from neurotrait.plans.reading import read_plan
from neurotrait.plans.steps import PlanOptions
from neurotrait.simulation.options import DemoOptions

pytestmark = pytest.mark.usefixtures("in_tmp_path", "no_figures")

OPTIONS_TYPES = {name: step.options_type for name, step in STEPS.items()}
OPTIONS_TYPES |= {"run": PlanOptions, "demo": DemoOptions}

# Fields of a shared base class that a command has no use for. They keep their defaults.
NOT_OFFERED = {
    "fmri volumes": {"cluster", "device"},
    "eeg study": {"adjust", "harmonise"},
    "eeg search": {
        "positive",
        "blocks",
        "adjust",
        "harmonise",
        "leave_out",
        "ignore",
        "test",
        "test_where",
        "drop_shared",
    },
    "predict": {"jobs", "cluster"},
}
REQUIRED = {
    "fmri study": {"cohort": "cohort", "target": "sex", "out": "out"},
    "eeg prepare": {"input": "recordings", "out": "out"},
}


class Built(Exception):
    """Stops a command as soon as it has its options."""


@pytest.fixture
def options_of(monkeypatch):
    """Call a command, and return the options that it would have run with."""
    build = Options.of.__func__

    def stop(cls, arguments):
        raise Built(build(cls, arguments))

    def call(function, *arguments, **keywords):
        with monkeypatch.context() as patch, pytest.raises(Built) as stopped:
            patch.setattr(Options, "of", classmethod(stop))
            function(*arguments, **keywords)
        return stopped.value.args[0]

    return call


def test_a_plan_and_the_command_line_offer_the_same_functions():
    in_plans = {name: step.function for name, step in STEPS.items()}
    others = {"run": neurotrait.run, "report": neurotrait.report, "demo": neurotrait.demo}
    assert in_plans | others == COMMANDS


@pytest.mark.parametrize("name", OPTIONS_TYPES)
def test_a_commands_parameters_are_the_fields_of_its_options(name):
    parameters = signature(COMMANDS[name]).parameters
    defaults = {field.name: field.default for field in fields(OPTIONS_TYPES[name])}
    assert set(parameters) == set(defaults) - NOT_OFFERED.get(name, set())
    for option, default in defaults.items():
        if option not in parameters:
            assert default is not MISSING
        elif default is not MISSING:
            assert parameters[option].default == default, option


@pytest.mark.parametrize(
    ("name", "in_python", "flags", "in_plan"),
    [
        (
            "fmri study",
            {
                "cohort": Path("cohort"), "target": "sex", "positive": 1, "adjust": "age",
                "by": ["site", "age"], "folds": 4.0, "C": 0.5, "models": ["stack", "tangent"],
                "learning_curve": True, "drop_shared": "test",
            },
            "cohort --target sex --positive 1 --adjust age --by site --by age --folds 4 --C 0.5 "
            "--models tangent,stack --learning-curve --drop-shared test",
            'cohort = "cohort"; target = "sex"; positive = 1; adjust = ["age"]; '
            'by = ["site", "age"]; folds = 4; C = 0.5; models = "stack,tangent"; '
            'learning-curve = true; drop_shared = "test"',
        ),
        (
            "eeg prepare",
            {"input": "raw", "crop": [0, 90], "window": 10, "channels": 19, "select": "acq=a"},
            "raw --crop 0 90 --window 10 --channels 19 --select acq=a",
            'input = "raw"; crop = [0, 90]; window = 10; channels = 19; select = "acq=a"; '
            "no_asr = false",
        ),
    ],
)  # fmt: skip
def test_python_the_command_line_and_a_plan_give_equal_options(
    name, in_python, flags, in_plan, options_of
):
    from_python = options_of(COMMANDS[name], **in_python, out="out/step")

    function, parsed, _ = build_app().parse_args(f"{name} {flags} --out out/step".split())
    from_command_line = options_of(function, *parsed.args, **parsed.kwargs)

    lines = ["[[step]]", 'name = "step"', f'command = "{name}"', *in_plan.split("; ")]
    Path("plan.toml").write_text("\n".join(lines))
    (step,) = read_plan(options_of(neurotrait.run, "plan.toml", out="out"), STEPS)
    from_plan = options_of(step.command.function, *step.arguments.args, **step.arguments.kwargs)

    assert type(from_python) is OPTIONS_TYPES[name]
    # Their texts also tell 4 from 4.0, which are equal.
    assert repr(from_python) == repr(from_command_line) == repr(from_plan)


@pytest.mark.parametrize(
    ("name", "option", "given", "expected"),
    [
        ("fmri study", "folds", np.int64(4), 4),
        ("fmri study", "folds", np.float32(4), 4),
        ("fmri study", "margin", np.float32(0.25), 0.25),
        ("fmri study", "overwrite", np.True_, True),
        ("fmri study", "overwrite", None, False),
        ("fmri study", "positive", np.int8(1), "1"),
        ("fmri study", "positive", np.True_, "True"),
        ("fmri study", "target", np.str_("sex"), "sex"),
        ("fmri study", "C", np.array([0.5, 2]), ("0.5", "2.0")),
        ("fmri study", "adjust", pd.Index(["age", "site"]), ("age", "site")),
        ("eeg prepare", "channels", np.int64(19), 19),
        ("eeg prepare", "band", np.array([1, 30]), (1.0, 30.0)),
    ],
)
def test_numpys_values_become_plain_ones(name, option, given, expected, options_of):
    options = options_of(COMMANDS[name], **(REQUIRED[name] | {option: given}))
    assert repr(getattr(options, option)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "option", "given", "message"),
    [
        ("fmri study", "folds", "4", "must be a number, but is '4'"),
        ("fmri study", "folds", True, "must be a number, but is True"),
        ("fmri study", "folds", None, "must be a number, but is None"),
        ("fmri study", "folds", 2.5, "must be a whole number, but is 2.5"),
        ("fmri study", "folds", np.inf, "must be a whole number, but is inf"),
        ("fmri study", "folds", 1, "must be between 2 and 10,000, but is 1"),
        ("fmri study", "folds", 10_001, "must be between 2 and 10,000, but is 10001"),
        pytest.param("fmri study", "seed", 10**400, "must be between 0 and", id="beyond floats"),
        ("fmri study", "jobs", 0, "must be between 1 and 1,024, but is 0"),
        ("fmri study", "margin", np.nan, "must be between 0.001 and 0.5, but is nan"),
        ("fmri study", "target", ["sex"], "must be text, but is ['sex']"),
        ("fmri study", "adjust", ["age", None], "must be text, but is None"),
        ("fmri study", "out", 3, "must be a path, but is 3"),
        ("fmri study", "overwrite", "no", "must be one of True, False, but is 'no'"),
        ("fmri study", "drop_shared", "Test", "must be one of 'training', 'test', but is 'Test'"),
        ("fmri study", "drop_shared", True, "must be one of 'training', 'test', but is True"),
        ("eeg prepare", "channels", np.array([19, 21]), "must be one of 19, 21, but is array"),
        ("eeg prepare", "crop", 60, "takes 2 values, but has [60]"),
        ("eeg prepare", "band", (1, "30"), "must be a number, but is '30'"),
    ],
)
def test_a_wrong_type_range_or_choice_is_refused_by_name(name, option, given, message):
    with pytest.raises(InputError) as caught:
        COMMANDS[name](**(REQUIRED[name] | {option: given}))
    assert str(caught.value).startswith(f"`{option}` {message}")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("folds", [2, 10_000])
def test_a_ranges_ends_are_allowed(folds, options_of):
    assert options_of(fmri.study, **REQUIRED["fmri study"], folds=folds).folds == folds


def test_options_cannot_be_changed(options_of):
    columns = ["age"]
    options = options_of(fmri.study, **REQUIRED["fmri study"], adjust=columns)
    columns.append("site")
    assert options.adjust == ("age",)
    with pytest.raises(FrozenInstanceError):
        options.folds = 3


@pytest.mark.parametrize("last_line", ["folds = 1", 'C = "big"', 'models = "svm"', "flods = 3"])
def test_a_bad_value_in_a_plans_last_step_stops_its_first(last_line, fmri_cohort):
    common = f"target = 'group'\ncohort = '{fmri_cohort.path}'"
    Path("plan.toml").write_text(
        f"[[step]]\nname = 'first'\ncommand = 'fmri study'\n{common}\n"
        f"[[step]]\nname = 'last'\ncommand = 'fmri study'\n{common}\n{last_line}\n"
    )
    with pytest.raises(InputError, match="step 2: "):
        neurotrait.run("plan.toml", out="out")
    assert not Path("out").exists()


def test_a_study_takes_objects_numbers_and_single_values_for_their_text(matrix_cohort):
    ages = np.arange(24) + 20
    cohort = matrix_cohort("cohort", outcome=np.resize([0, 1, 1, 0], 24), age=ages)
    test_cohort = matrix_cohort("other", seed=1, outcome=np.resize([0, 1], 24), age=ages)
    cohort.participants.iloc[:20].to_csv("people.csv", index=False)
    common = {"target": "outcome", "folds": 2, "permutations": 0, "models": "none", "jobs": 1}

    as_text = fmri.study(
        "cohort", test=["other"], participants="people.csv", adjust=["age"],
        positive="0", parcels="3", C="2", gamma="0.1", out="as-text", **common,
    )  # fmt: skip
    as_objects = fmri.study(
        cohort, test=test_cohort, participants=cohort.participants.iloc[:20], adjust="age",
        positive=0, parcels=3, C=2, gamma=0.1, out=Path("as-objects"), **common,
    )  # fmt: skip
    assert as_objects.summary["positive"] == "0"
    assert len(as_objects.predictions) == 20 + 24
    pd.testing.assert_frame_equal(as_objects.predictions, as_text.predictions)


def test_matching_takes_objects_numbers_and_mappings_for_their_text(matrix_cohort):
    cohort = matrix_cohort("cohort", sex=np.resize([1, 2], 24), age=np.arange(24) // 2 + 20)
    as_text = neurotrait.match(
        ["cohort"], target="sex", on=["age"], caliper=["0.5"], split="12",
        codes=["sex:1=male,2=female"], out="as-text.tsv",
    )  # fmt: skip
    as_objects = neurotrait.match(
        cohort, target="sex", on="age", caliper=0.5, split=12,
        codes={"sex": {1: "male", 2: "female"}}, out=Path("as-objects.tsv"),
    )  # fmt: skip
    assert as_objects.table["sex"].value_counts().to_dict() == {"male": 6, "female": 6}
    pd.testing.assert_frame_equal(as_objects.table, as_text.table)
