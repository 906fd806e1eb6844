import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rngbench_runner.export.table import csv_text


def cells(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+2", "@SUM(A1)", "  =1", '"=1', "\uff1d1"])
def test_a_formula_gets_an_apostrophe_in_a_cell_and_in_a_heading(formula):
    assert cells(csv_text([formula], [[formula]])) == [["'" + formula]] * 2


def test_other_values_keep_their_meaning():
    text = csv_text("abcdef", [[-1, -0.1 - 0.2, None, True, 'a-b, "é"', "\t=1\r\n\x1b"]])
    assert cells(text)[1] == ["-1", "-0.30000000000000004", "", "true", 'a-b, "é"', r"\t=1\r\n\x1b"]


@given(st.lists(st.text('=+-@;,"\n\r\t a'), min_size=2, max_size=4), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_separator_the_spreadsheet_expects(row, delimiter):
    text = csv_text(["first"], [["name", *row]])
    assert len(text.splitlines()) == 2
    assert not any(
        cell.lstrip().startswith(tuple("=+-@")) for line in cells(text, delimiter) for cell in line
    )
