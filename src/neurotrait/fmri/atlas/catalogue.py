"""The atlases that `--atlas` knows by name, and where each file comes from."""

from functools import partial
from typing import NamedTuple

from neurotrait.storage.download import Remote, github

FSL, ICBM, GRAYORDINATES = "MNI152NLin6Asym", "MNI152NLin2009cAsym", "fsLR"
DEFAULT = "schaefer400-tian"


class Named(NamedTuple):
    images: dict[str, tuple[Remote, int]]
    """For each space, the file and how far its labels lie above the name table's."""
    names: Remote
    credit: str


_SCHAEFER = "Schaefer et al. 2018, Cerebral Cortex"
_TIAN = "Tian et al. 2020, Nature Neuroscience"
# Each address is fixed at the commit whose bytes have the checksum.
_tian = partial(github, "yetianmed/subcortex", "62751401be0dba587442799748a886d5d87b8364")
_neurocaps = partial(github, "donishadsmith/neurocaps", "be909546217f5a06b04f8e1966a33e5548172146")
_JOINT = "Group-Parcellation/3T/Cortex-Subcortex"
_STEM = "Schaefer2018_400Parcels_7Networks_order_Tian_Subcortex_S2"
_BOTH = {
    FSL: _tian(
        f"{_JOINT}/MNIvolumetric/{_STEM}_{FSL}_2mm.nii.gz",
        "703d08945b5116af0f91603c96f315c6618d17183e766d0622ecf50f7a00f72a",
    ),
    ICBM: _tian(
        f"{_JOINT}/MNIvolumetric/{_STEM}_3T_{ICBM}_2mm.nii.gz",
        "05e421c68d9ad15d5fa3373ef6dfc70c9f06d658ad79d18fbaeed012c2c44701",
    ),
    GRAYORDINATES: _tian(
        f"{_JOINT}/{_STEM}.dlabel.nii",
        "167de13db4912b95f576e705c8519c569b206dff6cb5aed3293568b45de1adc6",
    ),
}


def _schaefer(parcels: int, networks: int, image: str, names: str, **others: Remote) -> Named:
    stem = f"tests/data/nilearn_data/schaefer_2018/Schaefer2018_{parcels}Parcels_{networks}Networks"
    images = {space: (remote, 32) for space, remote in others.items()}
    images[FSL] = (_neurocaps(f"{stem}_order_FSLMNI152_2mm.nii.gz", image), 0)
    return Named(images, _neurocaps(f"{stem}_order.txt", names), _SCHAEFER)


ATLASES = {
    DEFAULT: Named(
        {space: (remote, 0) for space, remote in _BOTH.items()},
        _tian(
            f"{_JOINT}/{_STEM}_label.txt",
            "e3d88e764a96b7a18dc3da2bfec48dc1657fde3b084a4ff199d633455a6e3354",
        ),
        f"{_SCHAEFER}; {_TIAN}",
    ),
    "schaefer400": _schaefer(
        400,
        7,
        "359da271b5d569ae76112693ef4f303cb744c5e060306ca45eca40bddacc85ac",
        "34cf6995e59ecd2b127c70587b46dab5d44cf103c65d4c57ebf9d2668c028247",
        **_BOTH,
    ),
    "schaefer100": _schaefer(
        100,
        7,
        "101cb2e643531826e5d52d35751f3cf7134c394b08b8ce0affa259a224350f67",
        "db6c9bb9aed87f78d8aed8732e0325f84acd4577a6b1bb291995404ae248e5f3",
    ),
    "tian": Named(
        {space: (remote, 0) for space, remote in _BOTH.items()},
        _tian(
            "Group-Parcellation/3T/Subcortex-Only/Tian_Subcortex_S2_3T_label.txt",
            "f1c498182107b1a3ceae737f3c140e8053e045d0e9ec0a71bfa05ae8a17d2be5",
        ),
        _TIAN,
    ),
}
