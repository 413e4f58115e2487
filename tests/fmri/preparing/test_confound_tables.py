"""Tables of head movement that have no header."""

import pytest

from neurotrait.fmri.reading.confound_tables import parse_without_header
from neurotrait.tables.delimited import MalformedTable


def test_an_empty_cell_does_not_shift_its_row():
    assert parse_without_header("1\t2\t3\n4\tn/a\t6\n", "rp.txt").iloc[1, 2] == 6
    with pytest.raises(MalformedTable, match="row 2 has 2 cells, but should have 3"):
        parse_without_header("1\t2\t3\n4\t\t6\n", "rp.txt")
