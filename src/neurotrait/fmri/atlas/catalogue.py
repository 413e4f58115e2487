"""The atlases that `--atlas` knows by name, and where each file comes from."""

from functools import partial
from typing import NamedTuple

from neurotrait.storage.download import Remote, github

# The spaces in which they are drawn, by their BIDS names.
FSL = "MNI152NLin6Asym"
ICBM = "MNI152NLin2009cAsym"
GRAYORDINATES = "fsLR"

DEFAULT = "schaefer400-tian"


class AtlasImage(NamedTuple):
    """The file that holds an atlas in one space."""

    remote: Remote
    label_offset: int = 0
    """How far the image's labels lie above those in the table of names."""


class NamedAtlas(NamedTuple):
    """An atlas that can be downloaded."""

    images: dict[str, AtlasImage]
    """For each space."""
    names: Remote
    credit: str
    first_labels_only: int | None = None
    """How many labels are this atlas's, if its images go on with those of another."""


_SCHAEFER = "Schaefer et al. 2018, Cerebral Cortex"
_TIAN = "Tian et al. 2020, Nature Neuroscience"
# Each address is fixed at the commit whose bytes have the checksum.
_tian = partial(github, "yetianmed/subcortex", "62751401be0dba587442799748a886d5d87b8364")
_neurocaps = partial(github, "donishadsmith/neurocaps", "be909546217f5a06b04f8e1966a33e5548172146")
_SCHAEFER_FOLDER = "tests/data/nilearn_data/schaefer_2018"

# The joint images hold Tian's subcortical parcels, and then Schaefer's 400 cortical ones.
_N_SUBCORTICAL = 32
_JOINT_FOLDER = "Group-Parcellation/3T/Cortex-Subcortex"
_JOINT_STEM = "Schaefer2018_400Parcels_7Networks_order_Tian_Subcortex_S2"
_JOINT_FSL = _tian(
    f"{_JOINT_FOLDER}/MNIvolumetric/{_JOINT_STEM}_{FSL}_2mm.nii.gz",
    "703d08945b5116af0f91603c96f315c6618d17183e766d0622ecf50f7a00f72a",
)
_JOINT_ICBM = _tian(
    f"{_JOINT_FOLDER}/MNIvolumetric/{_JOINT_STEM}_3T_{ICBM}_2mm.nii.gz",
    "05e421c68d9ad15d5fa3373ef6dfc70c9f06d658ad79d18fbaeed012c2c44701",
)
_JOINT_GRAYORDINATES = _tian(
    f"{_JOINT_FOLDER}/{_JOINT_STEM}.dlabel.nii",
    "167de13db4912b95f576e705c8519c569b206dff6cb5aed3293568b45de1adc6",
)
_JOINT_IMAGES = {
    FSL: AtlasImage(_JOINT_FSL),
    ICBM: AtlasImage(_JOINT_ICBM),
    GRAYORDINATES: AtlasImage(_JOINT_GRAYORDINATES),
}

_SCHAEFER400_FSL = _neurocaps(
    f"{_SCHAEFER_FOLDER}/Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz",
    "359da271b5d569ae76112693ef4f303cb744c5e060306ca45eca40bddacc85ac",
)
_SCHAEFER100_FSL = _neurocaps(
    f"{_SCHAEFER_FOLDER}/Schaefer2018_100Parcels_7Networks_order_FSLMNI152_2mm.nii.gz",
    "101cb2e643531826e5d52d35751f3cf7134c394b08b8ce0affa259a224350f67",
)

ATLASES = {
    DEFAULT: NamedAtlas(
        images=_JOINT_IMAGES,
        names=_tian(
            f"{_JOINT_FOLDER}/{_JOINT_STEM}_label.txt",
            "e3d88e764a96b7a18dc3da2bfec48dc1657fde3b084a4ff199d633455a6e3354",
        ),
        credit=f"{_SCHAEFER}; {_TIAN}",
    ),
    "schaefer400": NamedAtlas(
        images={
            FSL: AtlasImage(_SCHAEFER400_FSL),
            ICBM: AtlasImage(_JOINT_ICBM, label_offset=_N_SUBCORTICAL),
            GRAYORDINATES: AtlasImage(_JOINT_GRAYORDINATES, label_offset=_N_SUBCORTICAL),
        },
        names=_neurocaps(
            f"{_SCHAEFER_FOLDER}/Schaefer2018_400Parcels_7Networks_order.txt",
            "34cf6995e59ecd2b127c70587b46dab5d44cf103c65d4c57ebf9d2668c028247",
        ),
        credit=_SCHAEFER,
    ),
    "schaefer100": NamedAtlas(
        images={FSL: AtlasImage(_SCHAEFER100_FSL)},
        names=_neurocaps(
            f"{_SCHAEFER_FOLDER}/Schaefer2018_100Parcels_7Networks_order.txt",
            "db6c9bb9aed87f78d8aed8732e0325f84acd4577a6b1bb291995404ae248e5f3",
        ),
        credit=_SCHAEFER,
    ),
    "tian": NamedAtlas(
        images=_JOINT_IMAGES,
        names=_tian(
            "Group-Parcellation/3T/Subcortex-Only/Tian_Subcortex_S2_3T_label.txt",
            "f1c498182107b1a3ceae737f3c140e8053e045d0e9ec0a71bfa05ae8a17d2be5",
        ),
        credit=_TIAN,
        first_labels_only=_N_SUBCORTICAL,
    ),
}
