"""Fixtures for the tests of folders."""

import shutil
from pathlib import Path

import pytest

from neurotrait.fmri.models import fitting
from neurotrait.fmri.reading import arrays

ARCHIVES = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """What each format's release stored, in the folders v1, v2 and so on. Only read these."""
    root = tmp_path_factory.mktemp("stored")
    for archive in ARCHIVES.glob("v*/folders.tar.xz"):
        shutil.unpack_archive(archive, root / archive.parent.name)
    return root


@pytest.fixture
def stored(originals, version, tmp_path):
    """A copy of the folders of the format `version`. tests/stored/make.py made them."""
    return shutil.copytree(originals / f"v{version}", tmp_path / "stored")


class Fits:
    """Counts the cross-validations of an SVM, and can stop a study as Ctrl-C would."""

    def __init__(self, cross_validate):
        self.cross_validate = cross_validate
        self.count = 0
        self.interrupt_after = None

    def __call__(self, *arguments, **options):
        if self.count == self.interrupt_after:
            self.interrupt_after = None
            raise KeyboardInterrupt
        self.count += 1
        return self.cross_validate(*arguments, **options)


@pytest.fixture
def fits(monkeypatch):
    spy = Fits(fitting.cross_validate)
    monkeypatch.setattr(fitting, "cross_validate", spy)
    return spy


@pytest.fixture
def files_read(monkeypatch):
    """The names of the files that `fmri prepare` reads."""
    names = []
    read_array = arrays.read_array

    def spy(path, **options):
        names.append(path.name)
        return read_array(path, **options)

    monkeypatch.setattr(arrays, "read_array", spy)
    return names


@pytest.fixture
def no_brain(monkeypatch):
    """Leave the brain off the pages. Placing a stored study's parcels on it takes a second."""
    monkeypatch.setattr("neurotrait.reporting.fmri.brain.place_parcels", lambda *_: None)
