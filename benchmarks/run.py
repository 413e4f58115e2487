"""Time every feature beside its peer, on one thread and on freshly simulated data.

Prints the rows of a Markdown table. The large size needs 40 GB of temporary disk space.
"""

import argparse
import importlib
import pkgutil
import tempfile
from pathlib import Path

import common  # first, as it limits the threads
import speed_eeg
import speed_fmri

import neurotrait


def start_up(size, folder, device):
    """Time `--help` as the command, and the import as the API, each at its best of three."""
    if size == "small":
        helping = min(common.run_python("-m", "neurotrait", "--help") for _ in range(3))
        importing = min(common.run_python("-c", "import neurotrait") for _ in range(3))
        yield common.Row("Start-up: `--help`, and `import`", helping, importing.seconds)


FEATURES = {"start-up": start_up, **speed_fmri.FEATURES, **speed_eeg.FEATURES}


def import_everything():
    """Import all of the product, so that the API's times leave out imports, as the peers' do."""
    for module in pkgutil.walk_packages(neurotrait.__path__, "neurotrait."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=f"by default all: {', '.join(FEATURES)}")
    parser.add_argument("--sizes", nargs="+", choices=common.SIZES, default=common.SIZES)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    import_everything()
    common.print_header(["Work", "Command, s", "Peak GB", "API, s", "Peer, s (our speed-up)"])
    with tempfile.TemporaryDirectory() as scratch:
        for feature in options.features or FEATURES:
            for size in options.sizes:
                folder = Path(scratch, size)  # later features reuse the cohorts in it
                folder.mkdir(exist_ok=True)
                for row in FEATURES[feature](size, folder, options.device):
                    common.print_row(row.cells())


if __name__ == "__main__":
    main()
