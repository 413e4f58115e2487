"""Loading atlases and their tables of names, from real files and from small made-up ones."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError
from neurotrait.fmri.atlas.catalogue import ATLASES, FSL, GRAYORDINATES, ICBM
from neurotrait.fmri.atlas.files import read_layer, write_layer
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.atlas.names import read_names
from neurotrait.notes import Notes


def load(*specs, names=(), space=FSL, overlap="first", partial_names=False):
    return load_atlases(
        [str(spec) for spec in specs],
        [str(table) for table in names],
        space=space,
        overlap=overlap,
        notes=Notes(),
        partial_names=partial_names,
    )


def save(path, labels):
    nib.Nifti1Image(np.asarray(labels, np.float32), np.eye(4)).to_filename(path)
    return path


@pytest.fixture
def atlases(data):
    return data / "imaging/atlases"


@pytest.mark.parametrize(
    ("image", "table", "count", "last_name"),
    [
        ("schaefer/*100Parcels_7*.gz", "schaefer/*100Parcels_7*.txt", 100, "7Networks_RH_Default"),
        ("schaefer/*100Parcels_17*.gz", "schaefer/*100Parcels_17*.txt", 100, "17Networks_RH_Temp"),
        ("schaefer/*400Parcels_7*.gz", "schaefer/*400Parcels_7*.txt", 400, "7Networks_RH_Default"),
        ("schaefer/*400Parcels_17*.gz", "schaefer/*400Parcels_17*.txt", 400, "17Networks_RH_Temp"),
        ("schaefer/*.dlabel.nii", None, 400, "17Networks_RH_Temp"),
        ("brainnetome/*.gz", "brainnetome/*.txt", 246, "lPFtha_R"),
        ("brainnetome/*.gz", "brainnetome/*.csv", 246, "Tha_R_8_8"),
        ("tian/Tian*.gz", "tian/Tian*.txt", 32, "pCAU-lh"),
        ("tian/Schaefer*.nii*", "tian/Schaefer*.txt", 432, "7Networks_RH_Default"),
        ("anatomical/Harvard*.gz", None, 48, "48"),
        ("anatomical/*aal.nii.gz", "anatomical/*aal.csv", 120, "Vermis_10"),
        ("../../fmri/atlas/*.gz", "../../fmri/atlas/*.csv", 200, "200"),
    ],
)
def test_every_real_atlas_opens(atlases, tmp_path, image, table, count, last_name):
    files = list(atlases.glob(image))
    assert files
    for file in files:
        atlas = load(file, names=atlases.glob(table) if table else ())
        assert len(atlas.table) == atlas.table["name"].nunique() == count
        assert atlas.table["name"].iloc[-1].startswith(last_name)
    names_by_label = dict(zip(atlas.table["parcel"], atlas.table["name"], strict=True))
    write_layer(atlas.merged(), names_by_label, tmp_path)
    written, _ = read_layer(next(tmp_path.iterdir()))
    assert written.labels() == atlas.table["parcel"].tolist()


@pytest.mark.parametrize(
    ("image", "table", "message"),
    [
        ("*400Parcels_7*.gz", "*400Parcels_17*.txt", "different numbers of networks"),
        ("*400Parcels_7*.gz", "*100Parcels_7*.txt", "no name for label 101"),
        ("*100Parcels_7*.gz", "*400Parcels_7*.txt", "atlas has no label 101"),
    ],
)
def test_the_wrong_name_table_is_refused(atlases, image, table, message):
    with pytest.raises(InputError, match=message):
        load(*atlases.glob(f"schaefer/{image}"), names=atlases.glob(f"schaefer/{table}"))


@pytest.mark.parametrize(
    ("overlap", "lost_in_cortex", "lost_in_subcortex"),
    [("first", 0, 313), ("last", 313, 0), ("drop", 313, 313)],
)
def test_the_papers_436_parcels(atlases, overlap, lost_in_cortex, lost_in_subcortex):
    folder = atlases / "brainnetome"
    atlas = load(
        "schaefer400",
        f"{folder}/BN_Atlas_246_2mm.nii.gz:211-246",
        names=[folder / "BN_Atlas_246_LUT.txt"],
        overlap=overlap,
    )
    assert atlas.table["parcel"].tolist() == list(range(1, 437))
    assert atlas.table.iloc[400][["name", "atlas_label"]].tolist() == ["mAmyg_L", 211]
    volume = atlas.merged().volume
    assert (volume > 400).sum() == 10_863 - lost_in_subcortex
    whole_cortex = (atlas.layers[0].volume > 0).sum()
    assert ((volume > 0) & (volume <= 400)).sum() == whole_cortex - lost_in_cortex


@pytest.mark.parametrize("space", [FSL, ICBM, GRAYORDINATES])
def test_named_atlases_come_in_the_datas_space(data, space):
    joint = load("schaefer400-tian", space=space)
    merged = load("tian", "schaefer400", space=space)
    assert joint.table["parcel"].tolist() == merged.table["parcel"].tolist() == list(range(1, 433))
    assert (joint.table["name"] == merged.table["name"]).mean() > 0.9
    joint_layer, merged_layer = joint.merged(), merged.merged()
    for joint_labels, merged_labels in zip(joint_layer.arrays, merged_layer.arrays, strict=True):
        assert (joint_labels == merged_labels).mean() > 0.9999
    assert joint_layer.volume.shape == ((97, 115, 97) if space == ICBM else (91, 109, 91))


def test_downloads_happen_once_and_are_checked(data, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROTRAIT_CACHE", str(tmp_path))
    mirror.requests.clear()
    for _ in range(2):
        assert len(load("schaefer100").table) == 100
    assert len(mirror.requests) == 2
    next(tmp_path.glob("*.txt")).write_text("tampered")
    assert len(load("schaefer100").table) == 100
    assert len(mirror.requests) == 3
    wrong = ATLASES["schaefer100"].names._replace(sha256="0" * 64)
    monkeypatch.setitem(ATLASES, "schaefer100", ATLASES["schaefer100"]._replace(names=wrong))
    with pytest.raises(InputError, match="checksum is wrong"):
        load("schaefer100")


def test_offline_says_which_file_to_put_where(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROTRAIT_CACHE", str(tmp_path))
    monkeypatch.setenv("NEUROTRAIT_MIRROR", f"http://127.0.0.1:{mirror.server_port}/empty")
    with pytest.raises(InputError, match=r"get https://\S+2mm.nii.gz and put it at") as caught:
        load("schaefer100")
    assert str(tmp_path) in str(caught.value)


def test_labels_are_identifiers_and_names_stay_unique(tmp_path):
    first = save(tmp_path / "a.nii", np.reshape([1, 2, 1001, 1002, 0, 0, 0, 0], (2, 2, 2, 1)))
    second = save(tmp_path / "b.nii", np.reshape([0, 0, 0, 0, 5, 7, 0, 0], (2, 2, 2)))
    (tmp_path / "a.csv").write_text("Name;Label\nThalamus;1\nx;2\nx;1001\ny;1002\n")
    (tmp_path / "b.txt").write_text("Thalamus\nLeft insula\n")
    table = load(first, second, names=[tmp_path / "a.csv", tmp_path / "b.txt"]).table
    assert table["parcel"].tolist() == [1, 2, 1001, 1002, 5, 7]
    assert table["name"].tolist() == [
        "a:Thalamus",
        "x_2",
        "x_1001",
        "y",
        "b:Thalamus",
        "Left insula",
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.ones((8, 8, 8, 3)), r"shape \(8, 8, 8, 3\)"), (np.full((2, 2, 2), 0.4), "holds 0.4")],
)
def test_images_that_are_not_atlases(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        load(save(tmp_path / "a.nii", labels))


@pytest.mark.parametrize(
    "content",
    [
        '"","Region","ROI_ID"\n"1","Left amygdala",3\n"2","Area 4",1\n',
        "1 Area 4\n3 Left amygdala\n",
        "My atlas\n\nindex\tname\n3\tLeft amygdala\n1\tArea 4\n",
    ],
)
def test_name_tables_as_people_write_them(tmp_path, content):
    (tmp_path / "names.txt").write_text(content)
    table = load(save(tmp_path / "a.nii", [[[1, 3]]]), names=[tmp_path / "names.txt"]).table
    assert table[["parcel", "name"]].to_numpy().tolist() == [[1, "Area 4"], [3, "Left amygdala"]]


def test_two_columns_that_could_be_the_labels_are_asked_about(data):
    image = data / "fmri/atlas/CC200.nii.gz"
    table = data / "fmri/fcp1000/parcels.tsv"
    with pytest.raises(InputError, match="columns index, cc200_label.*parcels.tsv:COLUMN"):
        load(image, names=[table], partial_names=True)
    for column in ("CC200_label", "7"):
        parcels = load(image, names=[f"{table}:{column}"], partial_names=True).table
        assert parcels["parcel"].tolist() == pd.read_csv(table, sep="\t")["cc200_label"].tolist()
    with pytest.raises(InputError, match="no such column. It has index, abbreviation"):
        load(image, names=[f"{table}:cc200"], partial_names=True)


@pytest.mark.parametrize(
    ("content", "label_column"),
    [
        ("index,name,value\n1,c,3\n2,a,1\n3,b,2\n", "3"),
        ("1,c,3\n2,a,1\n3,b,2\n", "3"),
        ("index name value\n1 c 3\n2 a 1\n3 b 2\n", "3"),
        ('"name" "label"\n"1" "c" 3\n"2" "a" 1\n"3" "b" 2\n', "3"),
        ("label,name,atlas_label\n1,c,3\n2,a,1\n3,b,2\n", "3"),
        ("label,name,atlas_id\n1,c,3\n2,a,1\n3,b,2\n", "3"),
        ("label,name,atlas_id\n2,c,3\n3,a,1\n1,b,2\n", "3"),
        ("index,name,mni_label\n1,c,3\n2,a,1\n3,b,2\n", "3"),
        ("index,name,value_in_volume\n1,c,3\n2,a,1\n3,b,2\n", "3"),
        (",index,name\n3,1,c\n1,2,a\n2,3,b\n", "1"),
        ("Unnamed: 0,index,name\n3,1,c\n1,2,a\n2,3,b\n", "1"),
        ("index\tname\tvalue\n1\tc\t3\n2\ta\t1\n3\tb\t2\n4\td\t\n", None),
    ],
)
def test_a_counter_is_never_taken_for_the_labels(tmp_path, content, label_column):
    path = tmp_path / "names.txt"
    path.write_text(content)
    with pytest.raises(InputError, match="could be in the columns"):
        read_names(path, [1, 2, 3])
    if label_column is not None:
        assert read_names(path, [1, 2, 3], label_column) == {3: "c", 1: "a", 2: "b"}


@pytest.mark.parametrize(
    "content",
    [
        "index,name,label\n1,c,3\n2,a,1\n3,b,2\n",
        "index,name,id\n0,c,3\n1,a,1\n2,b,2\n",
        "\tname\tid\n0\tc\t3\n1\ta\t1\n2\tb\t2\n",
        "index,name,id\n3,c,3\n1,a,1\n2,b,2\n",
        "index,name,network,volume\n3,c,1,1\n1,a,1,2\n2,b,1,2\n",
        "index,name,R,G,B\n3,c,1,2,3\n1,a,2,3,1\n2,b,3,1,2\n",
        "label,name,mni_label\n0,c,3\n1,a,1\n2,b,2\n",
        "Unnamed: 0,name,id\n1,c,3\n2,a,1\n3,b,2\n",
        "index,name,id\n2001,c,3\n2002,a,1\n2101,b,2\n",
        "3 c 1 2 3 0\n1 a 2 3 1 0\n2 b 3 1 2 0\n",
    ],
)
def test_other_whole_numbers_raise_no_question(tmp_path, content):
    (tmp_path / "names.txt").write_text(content)
    assert read_names(tmp_path / "names.txt", [1, 2, 3]) == {3: "c", 1: "a", 2: "b"}
