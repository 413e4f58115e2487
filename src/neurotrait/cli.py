"""The command line: options in, one call, a message out."""

import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cyclopts import App, CycloptsError

import neurotrait
from neurotrait import Cohort, InputError, Study
from neurotrait.api.commands import STEPS
from neurotrait.errors import counted, listing
from neurotrait.options import ONE_THREAD, PARAMETER


def build_app() -> App:
    """Derive each command's options and help from its function."""
    app = App("neurotrait", help=neurotrait.__doc__, default_parameter=PARAMETER)
    for module in (neurotrait.fmri, neurotrait.eeg):
        app.command(App(module.__name__.rpartition(".")[2], help=module.__doc__))
    for name, command in STEPS.items():
        (app[name.split()[0]] if " " in name else app).command(command)
    for command in (neurotrait.run, neurotrait.report, neurotrait.demo):
        app.command(command)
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
        return _fail(f"{error} See --help.", 2)
    except InputError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = " Finished work is kept: make room, and run the command again." * full
        return _fail(f"{error.filename or 'The system'}: {error.strerror or error}.{fix}", 1)
    except MemoryError:
        return _fail("out of memory. Finished work is kept: free some, or use fewer --jobs.", 1)
    except KeyboardInterrupt:
        return _fail("stopped. Run the same command again to resume.", 130)
    return 0


def main() -> None:
    # Every task runs on one thread, so idle thread pools would only slow the start.
    os.environ.update(ONE_THREAD)
    sys.exit(run(sys.argv[1:]))


def _fail(message: str, status: int) -> int:
    _say(f"neurotrait: {message}", file=sys.stderr)
    return status


def _say(text: str, file: Any = None) -> None:
    """Print a line. Control characters in users' text must not reach the terminal."""
    print("".join(c if c.isprintable() else " " for c in text), file=file)


def _show(result: Any) -> None:
    match result:
        case Cohort():
            _show_cohort(result)
        case Study():
            _show_study(result)
        case Path():
            _say(f"Report: {result}")
        case dict():
            for name, own in result.items():
                _say("")
                if not isinstance(own, Path):
                    _say(f"[{name}]")
                _show(own)
        case object(balance=balance, table=table, excluded=excluded, notes=notes):
            text = balance.to_string(index=False, float_format="{:.3f}".format)
            for line in text.splitlines() if len(balance) else []:
                _say(line)
            _say(f"Wrote {counted(len(table) // 2, 'pair')} to {table.attrs['path']}.")
            for reason, ids in excluded.groupby("reason", sort=False)["participant_id"]:
                _say(f"Left out, {reason}: {listing(ids)}.")
            _show_notes(notes)
        case object(attrs=attrs, index=rows):
            _say(f"Wrote {counted(len(rows), 'row')} to {attrs['path']}.")
            _show_notes(attrs["notes"])
        case [Study() as fmri, Study() as eeg]:
            from neurotrait.simulation.demo import PLANTED_ELECTRODES, PLANTED_PARCELS

            parcels = fmri.parcels
            found = parcels["parcel"][parcels["p_fwe"] <= fmri.summary["alpha"]]
            _say("These data are simulated; the results say nothing about real people.")
            _say("")
            _say(f"fMRI. Planted: stronger coupling among parcels {listing(PLANTED_PARCELS)}.")
            _say(f"Found: parcels {listing(found, 20) or 'none'}.")
            _show_study(fmri)
            _say("")
            _say(f"EEG. Planted: a stronger 10 Hz rhythm at {listing(PLANTED_ELECTRODES)}.")
            _show_study(eeg)


def _show_cohort(cohort: Cohort) -> None:
    summary = cohort.summary
    size = (
        counted(summary["n_parcels"], "parcel")
        if "n_parcels" in summary
        else f"{counted(summary['n_recordings'], 'recording')}, {len(summary['channels'])} channels"
    )
    _say(f"Prepared {counted(summary['n_participants'], 'person')} ({size}) in {cohort.path}.")
    _show_losses(cohort, cohort.excluded)
    _say(f"Report: {cohort.report}")


def _show_study(study: Study) -> None:
    from neurotrait.reporting import answer

    for sentence in answer(study):
        _say(sentence)
    _show_losses(study, study.excluded.query("stage == 'study'"))
    _say(f"Report: {study.report}")


def _show_losses(folder: Cohort | Study, excluded: Any) -> None:
    if len(excluded):
        _say(f"Left out: {len(excluded):,}, listed in {folder.path / 'excluded.tsv'}.")
        for row in excluded.drop_duplicates("reason").head(5).itertuples():
            _say(f"  {row.participant_id}: {row.reason}")
    _show_notes(folder.summary["notes"] + folder.summary.get("interpretation", {}).get("notes", []))


def _show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        _say(f"Note: {note}")
