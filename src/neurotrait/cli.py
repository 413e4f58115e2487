"""The command line: options in, one call, a message out."""

import errno
import gc
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from cyclopts import App, CycloptsError

import neurotrait
from neurotrait import Cohort, InputError, Matching, Study, eeg, fmri
from neurotrait.errors import counted, listing
from neurotrait.options import ONE_THREAD, PARAMETER
from neurotrait.storage.kinds import Kind

if TYPE_CHECKING:
    import pandas as pd

COMMANDS: dict[str, Callable[..., Any]] = {
    "fmri prepare": fmri.prepare,
    "fmri study": fmri.study,
    "fmri volumes": fmri.volumes,
    "fmri interpret": fmri.interpret,
    "eeg prepare": eeg.prepare,
    "eeg study": eeg.study,
    "eeg search": eeg.search,
    "match": neurotrait.match,
    "pool": neurotrait.pool,
    "predict": neurotrait.predict,
    "audit": neurotrait.audit,
    "run": neurotrait.run,
    "report": neurotrait.report,
    "demo": neurotrait.demo,
}

_FAILED = 1
_BAD_USAGE = 2
_INTERRUPTED = 130
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_REASONS = 5


def build_app() -> App:
    """Derive each command's options and help from its function."""
    app = App("neurotrait", help=neurotrait.__doc__, default_parameter=PARAMETER)
    app.command(App("fmri", help=fmri.__doc__))
    app.command(App("eeg", help=eeg.__doc__))
    for name, function in COMMANDS.items():
        group, _, _ = name.rpartition(" ")
        parent = app[group] if group else app
        parent.command(function)
    app.register_install_completion_command(help="Set up tab completion for your shell.")
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        command, bound, _ = build_app().parse_args(
            arguments, exit_on_error=False, print_error=False
        )
        _show(command(*bound.args, **bound.kwargs))
    except CycloptsError as error:
        return _fail(f"{error} See --help.", _BAD_USAGE)
    except InputError as error:
        return _fail(error.for_command_line)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        fix = ""
        if error.errno in _NO_ROOM:
            fix = " Finished work is kept: make room, and run the command again."
        return _fail(f"{error.filename or 'The system'}: {error.strerror or error}.{fix}")
    except MemoryError:
        return _fail(
            "out of memory. Finished work is kept: free some memory or use fewer --jobs, and run "
            "the command again."
        )
    except KeyboardInterrupt:
        return _fail("stopped. Run the same command again to resume.", _INTERRUPTED)
    return 0


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    # Every task runs on one thread, so idle thread pools would only slow the start.
    os.environ.update(ONE_THREAD)
    status = run(sys.argv[1:])
    # On the way out, Python would search every library's objects for cycles to no purpose.
    # But triton, which PyTorch's optimisers load, prints a list of leaks unless that search runs.
    if "triton" not in sys.modules:
        gc.freeze()
    sys.exit(status)


def _fail(message: str, status: int = _FAILED) -> int:
    _say(f"neurotrait: {message}", file=sys.stderr)
    return status


def _say(text: str, file: TextIO | None = None) -> None:
    """Print a line. Control characters in users' text must not reach the terminal."""
    print("".join(letter if letter.isprintable() else " " for letter in text), file=file)


def _show(result: Any) -> None:
    """Tell the user what a command returned."""
    match result:
        case None:  # `--help` and the like have said it all
            pass
        case Cohort():
            _show_cohort(result)
        case Study():
            _show_study(result)
        case Matching():
            _show_matching(result)
        case Path():
            _say(f"Report: {result}")
        case dict():
            _show_plan(result)
        case [Study() as fmri_study, Study() as eeg_study, Study() as confounded_study]:
            _show_demo(fmri_study, eeg_study, confounded_study)
        case _:  # a ResultTable, whose class would have to import pandas
            _say(f"Wrote {counted(len(result), 'row')} to {result.path}.")
            _show_notes(result.notes)


def _show_plan(results: dict[str, Any]) -> None:
    for name, result in results.items():
        _say("")
        if not isinstance(result, Path):  # the last entry is the page over all the steps
            _say(f"[{name}]")
        _show(result)


def _show_matching(matching: Matching) -> None:
    if len(matching.balance):
        text = matching.balance.to_string(index=False, float_format="{:.3f}".format)
        for line in text.splitlines():
            _say(line)
    _say(f"Wrote {counted(len(matching.table) // 2, 'pair')} to {matching.path}.")
    for reason, ids in matching.excluded.groupby("reason", sort=False)["participant_id"]:
        _say(f"The matching left out {listing(ids)}. Reason: {reason}.")
    _show_notes(matching.notes)


def _show_demo(fmri_study: Study, eeg_study: Study, confounded_study: Study) -> None:
    from neurotrait.simulation.demo import PLANTED_ELECTRODES, PLANTED_PARCELS

    parcels = fmri_study.parcels
    significant = parcels["parcel"][parcels["p_fwe"] <= fmri_study.summary["alpha"]]
    _say("These data are simulated, so the results say nothing about real people.")
    _say("")
    _say(f"1. fMRI. In one group, parcels {listing(PLANTED_PARCELS)} are coupled more strongly.")
    _say(f"The study's significant parcels are: {listing(significant, 20) or 'none'}.")
    _show_study(fmri_study)
    _say("")
    _say(f"2. EEG. One group has a stronger 10 Hz rhythm at {listing(PLANTED_ELECTRODES)}.")
    _show_study(eeg_study)
    _say("")
    _say("3. A confound. These patients' brains are like the controls', but they move more.")
    _show_study(confounded_study)


def _show_cohort(cohort: Cohort) -> None:
    summary = cohort.summary
    if cohort.kind == Kind.FMRI_COHORT:
        size = counted(summary["n_parcels"], "parcel")
    else:
        recordings = counted(summary["n_recordings"], "recording")
        size = f"{recordings}, {len(summary['channels'])} channels"
    _say(f"Prepared {counted(summary['n_participants'], 'person')} ({size}) in {cohort.path}.")
    if len(cohort.excluded):
        n_left_out = len(cohort.excluded)
        noun = "person or file" if n_left_out == 1 else "people or files"
        _show_exclusions(cohort.path, cohort.excluded, f"Left out {n_left_out:,} {noun}")
    _show_notes(summary["notes"])
    _say(f"Report: {cohort.report}")


def _show_study(study: Study) -> None:
    from neurotrait.cohorts.disclosure import left_out
    from neurotrait.reporting import answer

    for sentence in answer(study):
        _say(sentence)
    n_left_out = left_out(study)
    if n_left_out:
        excluded = study.excluded.query("stage == 'study'")
        _show_exclusions(
            study.path, excluded, f"Left out {counted(n_left_out, 'person')} of the cohort"
        )
    _show_notes(study.summary["notes"])
    if "interpretation" in study.summary:
        _show_notes(study.summary["interpretation"]["notes"])
    _say(f"Report: {study.report}")


def _show_exclusions(folder: Path, excluded: "pd.DataFrame", count: str) -> None:
    """Say how many were left out, and give an example of each of the first few reasons."""
    _say(f"{count}, listed in {folder / 'excluded.tsv'}.")
    for row in excluded.drop_duplicates("reason").head(_MOST_REASONS).itertuples():
        _say(f"  {row.participant_id}: {row.reason}")


def _show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        _say(f"Note: {note}")
