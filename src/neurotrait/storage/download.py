"""Reference files, downloaded once into a cache and pinned by checksum."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

import pooch

from neurotrait.errors import InputError


class Remote(NamedTuple):
    """A file on the web, and the checksum that it must have."""

    url: str
    sha256: str


def github(repository: str, commit: str, path: str, sha256: str) -> Remote:
    """Name a file in a GitHub repository, as it was at one commit."""
    return Remote(f"https://raw.githubusercontent.com/{repository}/{commit}/{path}", sha256)


def fetch(remote: Remote) -> Path:
    """Return the cached file. `NEUROTRAIT_MIRROR` names a web folder to take it from instead."""
    cache = Path(os.environ.get("NEUROTRAIT_CACHE") or pooch.os_cache("neurotrait"))
    name = remote.url.rpartition("/")[2]
    mirror = os.environ.get("NEUROTRAIT_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else remote.url
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, f"sha256:{remote.sha256}", name, cache))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
        raise InputError(
            f"{name} could not be downloaded ({cause}). On a machine with internet access, get "
            f"{remote.url} and put it at {cache / name}."
        ) from None
