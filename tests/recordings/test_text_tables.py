import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.recordings import BadInput
from evrig.recordings.text_tables import read_numbers

COLUMNS = ("x0", "y0", "x1")


def read(tmp_path, text, columns=COLUMNS):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    return read_numbers(path, columns).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n1200,5,6",
        "\ufeffX0 ,Y0 ,X1 \r\n1.5, 2, 3\r\n\r\n  \r\n1200,5,6\r\n,,\r\n",
        "x0,y0,x1\r1.5,2,3\r1200,5,6\r",
        "Vessels of mouse 3,,\n,,\nx0,y0,x1\npx,px,px\n1.5,2,3\n1.2E+03,5,6\n",
        "sep=;\nx0;y0;x1;\n1,5;2;3;\n1200;5;6;\n",
        "# x0 y0 x1\n1.5  2 3\n1200 5 6 \n",
        'note\tx1\ty0\tx0 (px)\n"a, b"\t3\t2\t1.5\n\t6\t5\t1200\n',
        '"x0","y0","x1","note"\n"1.5","2","3",""\n"1200","5","6","ok"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [[1.5, 2, 3], [1200, 5, 6]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("x0,y0,x1\n", "no rows"),
        ("x0,y0\n1,2\n", "needs the columns x0, y0, x1"),
        ("a,b,c\n1,2,3\n", "but has a, b, c"),
        ("about 1,2,3\n4,5,6\n7,8,9\n", "line 1, column 1: 'about 1'"),
        ("x0,y0,x1\n#DIV/0!,2,3\n4,5,6\n", "line 2, column 1"),
        ("x0,y0,x1\n1,2,3\n4,NaN,6\n", "line 3, column 2"),
        ("x0,y0,x1\n1,2,\n4,5,6\n7,8,9\n", "line 2, column 3: the value is missing"),
        ("x0,y0,x1\n1,2,3\n1,2,3\n1,200,5,6\n", "line 4: 4 values"),
        ('x0,y0,x1\n"1,200",5,6\n', "thousands"),
        ("x0;y0;x1\n1,5;2;3\n1.200;5;6\n", "line 3, column 1"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, text)


def test_a_single_column_needs_no_particular_name(tmp_path):
    assert read(tmp_path, "Brightness\n0.5\n1\n", ["level"]) == [[0.5], [1]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=9),
    st.sampled_from([",", ", ", "\t", " "]),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(repr, row)) for row in rows)
    assert np.array_equal(read(tmp_path_factory.mktemp("table"), text), rows)
