"""Running a plan's steps in order, and writing one page over them."""

import sys
from collections.abc import Mapping
from typing import Any

from neurotrait.errors import InputError, Occupied
from neurotrait.plans.reading import read_plan
from neurotrait.plans.steps import Command, Output, PlanOptions, Step
from neurotrait.reporting import write_overview
from neurotrait.storage.draft import write_folder
from neurotrait.storage.kinds import Kind


def run_plan(options: PlanOptions, commands: Mapping[str, Command]) -> dict[str, Any]:
    """Return each step's result by its name, and the path of the page as `report.html`."""
    steps = read_plan(options, commands)
    tables = [step.out.name for step in steps if step.out and step.command.output == Output.TABLE]
    results = {}
    with write_folder(
        options.out, Kind.PLAN, {}, fingerprint=None, overwrite=options.overwrite
    ) as draft:
        owned = draft.claim(tables)
        for number, step in enumerate(steps, 1):
            print(f"Step {number} of {len(steps)}: {step.name}", file=sys.stderr)
            try:
                results[step.name] = _run_step(step, options.overwrite)
            except InputError as error:
                raise error.within(f"Step {step.name}") from None
        # A later step may have added to a folder, so each is opened again.
        folders = {
            step.name: results[step.name].open(step.out)
            for step in steps
            if step.command.output == Output.FOLDER
        }
        write_overview(draft.file("report.html"), options.plan.name, folders)
        draft.publish(keep_files=[name for name in owned if name.endswith(".tsv")])
    return results | {"report.html": options.out / "report.html"}


def _run_step(step: Step, overwrite: bool) -> Any:
    """Run a step, and overwrite it only if it has changed: the others may have taken hours."""
    function, arguments = step.command.function, step.arguments
    try:
        return function(*arguments.args, **arguments.kwargs)
    except Occupied:
        if not overwrite:
            raise
        return function(*arguments.args, **(arguments.kwargs | {"overwrite": True}))
