"""Plans: a TOML list of commands, checked as a whole and then run in order."""

import re
import sys
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from inspect import BoundArguments, signature
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from cyclopts import App, CycloptsError

from neurotrait.errors import InputError, Occupied, listing
from neurotrait.options import PARAMETER, several
from neurotrait.reporting import write_overview
from neurotrait.storage.draft import write_folder
from neurotrait.storage.folders import PLAN, Cohort, Study
from neurotrait.tables.delimited import read_text

Command = Callable[..., Any]
_NAME = re.compile(r"\w[\w.-]*")
_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")


class Step(NamedTuple):
    name: str
    command: Command
    arguments: BoundArguments


def run_plan(
    path: Path, out: Path, commands: Mapping[str, Command], shared: dict[str, Any], overwrite: bool
) -> dict[str, Any]:
    steps = read_plan(path, out, commands, shared)
    results = {}
    with write_folder(out, PLAN, {}, fingerprint=None, overwrite=overwrite) as draft:
        outs = (Path(step.arguments.arguments.get("out", "")) for step in steps)
        tables = [own.name for own in outs if own.suffix == ".tsv"]
        owned = draft.claim(tables)
        for number, (name, command, arguments) in enumerate(steps, 1):
            print(f"Step {number} of {len(steps)}: {name}", file=sys.stderr)
            try:
                results[name] = _run_step(
                    partial(command, *arguments.args, **arguments.kwargs), overwrite
                )
            except InputError as error:
                raise InputError(f"Step {name}: {error}") from None
        folders = {
            name: type(own).open(own.path)
            for name, own in results.items()
            if isinstance(own, Cohort | Study) and own.path == out / name
        }
        write_overview(draft.file("report.html"), path.name, folders)
        draft.publish(keep_files=[name for name in owned if name.endswith(".tsv")])
    return results | {"report.html": out / "report.html"}


def _run_step(call: Command, overwrite: bool) -> Any:
    """Overwrite only a step that changed: the others may have taken hours."""
    try:
        return call()
    except Occupied:
        if not overwrite:
            raise
        return call(overwrite=True)


def read_plan(
    path: Path, out: Path, commands: Mapping[str, Command], shared: dict[str, Any]
) -> list[Step]:
    """Return the steps. `shared` holds options that go to every command that takes them."""
    try:
        plan = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    paths, entries = plan.pop("paths", {}), plan.pop("step", None)
    if plan or not isinstance(entries, list) or not isinstance(paths, dict):
        raise InputError(f"{path} must hold [[step]] tables, and besides them only [paths].")
    known = {}
    for name, value in paths.items():
        known[name] = path.parent / Path(str(value)).expanduser()
        if not known[name].exists():
            raise InputError(f"{path}: {name} = {value} does not exist. Fill in the [paths].")
    steps = []
    for number, entry in enumerate(entries, 1):
        try:
            for options in _expand(dict(entry)):
                steps.append(_step(options, out, known, commands, shared))
        except (ValueError, CycloptsError, TypeError) as error:
            raise InputError(f"{path}, step {number}: {error}") from None
    return steps


def _expand(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Repeat a step for every combination in its `each` table."""
    each = entry.pop("each", {})
    if not isinstance(each, dict):
        raise InputError('write each = { name = ["a", "b"] }.')
    combinations = product(*map(several, each.values()))
    return [
        _filled(entry, dict(zip(each, values, strict=True)), keep=True) for values in combinations
    ]


def _filled(value: Any, known: Mapping[str, Any], keep: bool = False) -> Any:
    def lookup(found: re.Match[str]) -> str:
        if found[1] not in known and not keep:
            raise InputError(
                f"{found[0]} is neither a path nor an earlier step ({listing(known)})."
            )
        return str(known.get(found[1], found[0]))

    if isinstance(value, dict):
        return {key: _filled(item, known, keep) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, known, keep) for item in value]
    if not isinstance(value, str):
        return value
    while (new := _PLACEHOLDER.sub(lookup, value)) != value and keep:
        value = new
    return new


def _step(
    options: dict[str, Any],
    out: Path,
    known: dict[str, Path],
    commands: Mapping[str, Command],
    shared: dict[str, Any],
) -> Step:
    name, command = str(options.pop("name", "")), commands.get(str(options.pop("command", "")))
    if command is None:
        raise InputError(f"its command must be one of {listing(commands, 20)}.")
    if not _NAME.fullmatch(name) or name in known:
        raise InputError(
            f"it needs a name of its own, in letters, digits and hyphens, not '{name}'."
        )
    options = {key.replace("-", "_"): value for key, value in _filled(options, known).items()}
    parameters = signature(command).parameters
    options = {k: v for k, v in shared.items() if k in parameters and v is not None} | options
    if "out" in parameters:
        writes_folder = command.__name__ in ("prepare", "pool", "study", "search", "audit")
        options["out"] = known[name] = out / (name if writes_folder else f"{name}.tsv")

    # The command line's parser checks the names and types of the options.
    tokens = []
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if key in parameters and "tuple" in str(parameters[key].annotation):
            tokens += [flag, *map(str, several(value))]
        elif value is not False:
            tokens += [flag] if value is True else [f"{flag}={item}" for item in several(value)]
    app = App(default_command=command, default_parameter=PARAMETER, help_flags=(), version_flags=())
    return Step(name, command, app.parse_args(tokens, exit_on_error=False, print_error=False)[1])
