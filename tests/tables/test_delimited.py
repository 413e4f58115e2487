"""The reader of delimited text, and the rules that its formats share through it."""

import numpy as np
import pytest

from neurotrait import InputError
from neurotrait.eeg.reading.marks import marked_bad
from neurotrait.fmri.atlas.names import read_names
from neurotrait.fmri.preparing import confounds
from neurotrait.fmri.reading.arrays import read_array
from neurotrait.fmri.reading.sources import Run
from neurotrait.tables.delimited import BLANKS, DelimitedText, MalformedTable, find_header


@pytest.fixture
def saved(tmp_path):
    """Give a function that saves text in a file, and returns the file's path."""

    def save(content):
        path = tmp_path / "table.txt"
        path.write_text(content)
        return path

    return save


def confounds_in(path):
    return confounds.read_table(Run(path, confounds=path))


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        ("1.5\t2.5\n3.5\t4.5\n", "\t"),
        ("1,5;2,5\r\n3,5;4,5\r\n", ";"),
        ("1.5|2.5\r3.5|4.5", "|"),
        ('"1.5", 2.5\n\n,\n3.5,4.5\n', ","),
        ("  1,5   2,5\n  3,5   4,5\n", BLANKS),
        ("\t1.5 2.5\n\t3.5 4.5\n", BLANKS),
    ],
)
def test_cells_and_numbers_agree_in_every_dialect(content, separator):
    text = DelimitedText(content)
    assert text.separator == separator
    assert text.numbers(text.lines()).tolist() == [[1.5, 2.5], [3.5, 4.5]]
    assert text.rows(text.with_decimal_points(text.lines())) == [["1.5", "2.5"], ["3.5", "4.5"]]


@pytest.mark.parametrize("missing", ["", "n/a", "NA", "#N/A"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_missing_number_is_nan_in_any_row(missing, row):
    lines = ["1,2", "1,2"]
    lines[row] = f"1,{missing}"
    text = DelimitedText("\n".join(lines))
    assert np.argwhere(np.isnan(text.numbers(text.lines()))).tolist() == [[row, 1]]


def test_a_header_decides_the_separator_and_outweighs_a_title():
    def is_header(row):
        return "id" in row

    text = DelimitedText('id\n\nid,note\n1,"a;\r\nb"\n2,c;d\n', is_header=is_header)
    rows = list(text.all_rows())
    assert rows == [["id"], [], ["id", "note"], ["1", "a;\nb"], ["2", "c;d"]]
    assert find_header(rows, is_header) == 2


def test_an_unclosed_quote_swallows_no_rows(saved):
    with pytest.raises(MalformedTable):
        list(DelimitedText('a,b\n1,"x\n2,y\n').all_rows())
    with pytest.raises(InputError, match="check its quotes"):
        marked_bad([saved('name\tstatus\tnote\nF3\tgood\t"loose\nT7\tbad\tflat\n')], ["F3", "T7"])
    with pytest.raises(InputError, match="cannot be read as a table"):
        read_names(saved('index,name\n1,"Insula\n2,Cuneus\n'), [1, 2])


def test_channels_without_a_status_are_never_refused(saved):
    assert marked_bad([saved('name\tnote\nF3\t"loose\nT7\tflat\n')], ["F3", "T7"]) == []


def test_a_tab_among_spaces_separates_cells_too(saved):
    series = read_array(saved("0.5\t1.5\t0.25\n2.5 0.1 3.5\n0.7 4.5 0.2\n1.1 0.3 2.2\n"))
    assert series.arrays["values"][:, 0].tolist() == [0.5, 2.5, 0.7, 1.1]
    assert read_names(saved("1\tInsula\n2 Cuneus\n3 Pons\n"), [1, 2, 3])[1] == "Insula"


def test_confounds_may_stand_beside_text_and_flags(saved):
    path = saved("who;dvars;non_steady_state\nann;;TRUE\nann;0,5;FALSE\nann;1,5;FALSE\n;;\n")
    values = confounds._values(confounds_in(path), ["dvars", "non_steady_state"])
    assert values.tolist() == [[0, 1], [0.5, 0], [1.5, 0]]


def test_an_empty_first_row_of_confounds_is_a_volume(saved):
    table = confounds_in(saved("dvars,framewise_displacement\n,\n1,0.1\n2,0.3\n"))
    assert confounds.motion(table, confounds.Denoising()).displacement.tolist() == [0, 0.1, 0.3]


def test_repeated_names_of_confounds_lose_no_column(saved):
    table = confounds_in(saved("spike,spike,\n1,0,\n0,1,\n"))
    assert table.filter(like="spike").to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_row_of_confounds_with_a_cell_too_many_is_refused(saved):
    with pytest.raises(InputError, match="row 2 has 3 cells, but should have 2"):
        confounds_in(saved("csf,dvars\n1.5,2\n1,5,\n"))
