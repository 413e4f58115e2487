"""From a plan's file to its steps, all of which are checked before any runs."""

import re
import tomllib
from collections.abc import Callable, Mapping
from inspect import BoundArguments, signature
from itertools import product
from pathlib import Path
from typing import Any, get_args, get_origin

from cyclopts import App, CycloptsError

from neurotrait.errors import InputError, listing
from neurotrait.options import PARAMETER, flag_of, several
from neurotrait.plans.steps import Command, Output, PlanOptions, Step
from neurotrait.tables.delimited import read_text

_NAME = re.compile(r"\w[\w.-]*")
_PLACEHOLDER = re.compile(r"\{(?P<name>[\w.-]+)\}")


def read_plan(options: PlanOptions, commands: Mapping[str, Command]) -> list[Step]:
    """Return the steps, with an entry that has `each` repeated."""
    file = options.plan
    try:
        plan = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None
    named_paths = plan.pop("paths", {})
    entries = plan.pop("step", None)
    if plan or not isinstance(entries, list) or not isinstance(named_paths, dict):
        raise InputError(f"{file} must hold [[step]] tables, and besides them only [paths].")

    # What a placeholder can stand for: these paths, and then each step's output.
    paths = {}
    for name, value in named_paths.items():
        paths[name] = file.parent / Path(str(value)).expanduser()
        if not paths[name].exists():
            raise InputError(f"{file}: {name} = {value} does not exist. Fill in the [paths].")
    steps = []
    for number, entry in enumerate(entries, 1):
        try:
            for one_entry in _repeated(dict(entry)):
                step = _step(one_entry, paths, options, commands)
                steps.append(step)
                if step.out:
                    paths[step.name] = step.out
        except (ValueError, CycloptsError, TypeError) as error:
            raise InputError(f"{file}, step {number}: {error}") from None
    return steps


def _repeated(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Repeat an entry for every combination of the values in its `each` table."""
    each = entry.pop("each", {})
    if not isinstance(each, dict):
        raise InputError('write each = { name = ["a", "b"] }.')
    return [
        _with_values(entry, dict(zip(each, values, strict=True)))
        for values in product(*map(several, each.values()))
    ]


def _with_values(entry: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the placeholders of `each`, whose values may hold each other's. Others stay."""

    def fill(text: str) -> str:
        for _ in values:
            text = _PLACEHOLDER.sub(lambda match: str(values.get(match["name"], match[0])), text)
        return text

    return _map_texts(fill, entry)


def _with_paths(entry: dict[str, Any], paths: Mapping[str, Path]) -> dict[str, Any]:
    """Fill in the remaining placeholders, each of which must be a path or an earlier step."""

    def path_of(match: re.Match[str]) -> str:
        if match["name"] not in paths:
            raise InputError(
                f"{match[0]} is neither a path nor an earlier step ({listing(paths)})."
            )
        return str(paths[match["name"]])

    return _map_texts(lambda text: _PLACEHOLDER.sub(path_of, text), entry)


def _map_texts(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _step(
    entry: dict[str, Any],
    paths: Mapping[str, Path],
    plan: PlanOptions,
    commands: Mapping[str, Command],
) -> Step:
    name = str(entry.pop("name", ""))
    command = commands.get(str(entry.pop("command", "")))
    if command is None:
        raise InputError(f"its command must be one of {listing(commands, 20)}.")
    if not _NAME.fullmatch(name) or name in paths:
        raise InputError(
            f"it needs a name of its own, in letters, digits and hyphens, not '{name}'."
        )

    parameters = signature(command.function).parameters
    values = {key: value for key, value in plan.for_every_step.items() if key in parameters}
    values |= {key.replace("-", "_"): value for key, value in _with_paths(entry, paths).items()}
    out = None
    if command.output != Output.NOTHING_NEW:
        out = plan.out / (f"{name}.tsv" if command.output == Output.TABLE else name)
        values["out"] = out
    arguments = _parsed(command.function, values)
    arguments.apply_defaults()
    command.options_type.of(arguments.arguments)  # refuses what the command itself would
    return Step(name, command, arguments, out)


def _parsed(function: Callable[..., Any], values: Mapping[str, Any]) -> BoundArguments:
    """Have the command line's parser check the options' names, and read their values."""
    parameters = signature(function).parameters
    tokens = []
    for name, value in values.items():
        flag = flag_of(name)
        if name in parameters and _takes_a_pair(parameters[name].annotation):
            tokens += [flag, *map(str, several(value))]
        elif value is True:
            tokens.append(flag)
        elif value is not False:
            tokens += [f"{flag}={item}" for item in several(value)]
    app = App(
        default_command=function, default_parameter=PARAMETER, help_flags=(), version_flags=()
    )
    _, arguments, _ = app.parse_args(tokens, exit_on_error=False, print_error=False)
    return arguments


def _takes_a_pair(annotation: Any) -> bool:
    """Whether an option is followed by two values, as `--crop 0 60` is."""
    return any(get_origin(part) is tuple for part in (annotation, *get_args(annotation)))
