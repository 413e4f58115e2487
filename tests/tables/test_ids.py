"""Finding people's ids in the names of their files."""

from pathlib import PurePath

import pytest

from neurotrait import InputError
from neurotrait.tables.ids import match_files


@pytest.mark.parametrize(
    ("file", "ids", "expected"),
    [
        ("sub-02_run-1.csv", ["1", "2"], "2"),
        ("sub-0050772/func/series.1D", ["50772"], "50772"),
        ("sub-10.csv", ["sub-1"], None),
        ("sub-09/ses-01/a_01.csv", ["01"], None),
        ("01.csv", ["sub-01"], "sub-01"),
        ("UCLA_1_0051207_rois_cc200.1D", ["UCLA_1_0051207", "1", "200"], "UCLA_1_0051207"),
        ("PaloAlto_08-02-08.1_matrix.txt", ["PaloAlto_08-02-08"], None),
        (
            "PaloAlto_08-02-08.1_matrix.txt",
            ["PaloAlto_08-02-08", "PaloAlto_08-02-08.1"],
            "PaloAlto_08-02-08.1",
        ),
        ("subject00_1.EDF", ["Subject00", "Subject01"], "Subject00"),
        ("p7_run_2.csv", ["2", "P7"], "P7"),
    ],
)
def test_ids_in_file_names(file, ids, expected):
    assert match_files([PurePath(file)], ids).ids == [expected]


@pytest.mark.parametrize(
    ("files", "ids", "message"),
    [
        (["1_2.csv"], ["1", "2"], "more than one id"),
        (["001.csv"], ["1", "01"], "more than one id"),
        (["01.csv", "001.csv"], ["1"], "leading zeros"),
    ],
)
def test_unclear_ids_are_refused(files, ids, message):
    with pytest.raises(InputError, match=message):
        match_files([PurePath(file) for file in files], ids)
