"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import gzip
import math
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penopt import InputError
from penopt.cli.reading import Request, read_table
from penopt.cli.reading.numerals import Numerals, readings

CLEAN = "âge,size,y\n1.5,20,3\n-2.25,1000,0.5\n7,40,6\n"
VALUES = [[1.5, 20, 3], [-2.25, 1000, 0.5], [7, 40, 6]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def run(content, name="data.csv", target="y", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(tmp_path / name), Request(target, **options))

    return run


def values(table):
    return np.column_stack([table.X, table.y]).tolist()


SAME = {
    "clean": (CLEAN, {}),
    "decimal commas": (EUROPEAN, {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "spaces": (CLEAN.replace(",", "   "), {"delimiter": " "}),
    "byte-order mark, CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "CR": (CLEAN.replace("\n", "\r"), {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2).rstrip(), {}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n  \n,,\n"), {}),
    "trailing separator": (CLEAN.replace("\n", ",\n"), {}),
    "padding": (CLEAN.replace(",", " , "), {}),
    "quotes": (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN), {}),
    "quoted decimal commas": (re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN), {}),
    "letter case": (CLEAN, {"target": " Y"}),
    "decomposed accent": (CLEAN.replace("â", "a\u0302"), {}),
    "typeset": (CLEAN.replace("-", "−").replace("1000", "1\u202f000"), {}),
    "thousands commas": (CLEAN.replace("1000", '"1,000"'), {"decimal": "."}),
    "thousands points": (EUROPEAN.replace("1000", "1.000"), {"decimal": ","}),
    "both marks": (EUROPEAN.replace("1000", "1.000,0"), {}),
    "three decimals": (EUROPEAN.replace("2,25", "2,250"), {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "data.CSV.GZ"}),
    "pattern in the name": (CLEAN, {"name": "it's [a].csv"}),
    "units": (CLEAN.replace("y\n", "y\nkg,m,s\n"), {"skip_lines": [2]}),
    "row names": (re.sub(r"\n(?=.)", "\nx,", "," + CLEAN), {"drop": ["column1"]}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_same_table(read, content, options):
    table = read(content, **options)
    assert (table.names, values(table), table.notes) == (["âge", "size"], VALUES, [])


@pytest.mark.parametrize(
    "title", ["Survey of y, by age, size, town, 2024\n\n", "target;y\nrows;3\n", "sep=;\n"]
)
def test_text_above_the_header_is_skipped_with_a_note(read, title):
    table = read(title + EUROPEAN)
    assert values(table) == VALUES
    assert f"line {title.count(chr(10)) + 1} as the header" in table.notes[0]


def test_names_with_commas_line_breaks_and_other_letter_case(read):
    table = read('weight, kg;"body\nmass";Y;y\n1,5;2,5;3,5;4,5\n')
    assert (table.names, table.y.tolist()) == (["weight, kg", "body mass", "Y"], [4.5])


def test_a_cell_that_spells_the_target_is_no_header(read):
    assert values(read(",smokes,a,y\n0,y,1,2\n", columns=["a"])) == [[1, 2]]


REFUSED = {
    "empty": ("", "is empty"),
    "separators": (",,\n,,\n", "only separators"),
    "no rows": ("a,y\n", "no rows"),
    "no header": ("1,2\n3,4\n", "no such column"),
    "misspelt": ("a;yy\n1,5;2,5\n", "It has 'a', 'yy'. Did you mean 'yy'"),
    "unknown separator": ("a y\n1 2\n", "--delimiter"),
    "no predictor": ("y\n1\n", "No predictor"),
    "short row": ("a,b,y\n1,2,3\n\n4,5\n", "Line 4.*has 2 field.*--skip-lines 4"),
    "long row": ("a,b,y\n1,2,3\n4,5,6,7\n", "Line 3.*has 4 field"),
    "open quote": ('a,y\n1,2\n"3,4\n5,6\n', "Line 3.*quotation"),
    "text": ("my name,a,y\nAnn,1,2\n", "Line 2, column 'my name' holds 'Ann'.*--drop 'my name'"),
    "date": ("day;a;y\n01.02.2024;1;2\n", "'01.02.2024'.*--drop day"),
    "underscore": ("month,a,y\n2020_01,1,2\n", "'2020_01'"),
    "stray word": ("a,y\n1,2\n#DIV/0!,3\n", "Line 3, column 'a'.*--skip-lines 3"),
    "gap": ("a,y\n1,2\n,3\n", "Line 3, column 'a' is empty.*--drop-missing"),
    "empty column": ("a,b,y\n1,,2\n3,NA,4\n", "'b' has no values.*--drop b"),
    "infinity": ("a,y\n1,2\n1e999,3\n", "Line 3, column 'a' holds inf"),
    "comma": (
        'a,y\n1,2\n"1,234",3\n',
        "Line 3, column 'a' holds '1,234'.*1.234 or 1234.*--decimal",
    ),
    "point": ("a;y\n1.234;3\n", "Line 2, column 'a' holds '1.234'.*--decimal"),
    "point among commas": ("a;y\n1.234;3,5\n", "'1.234'.*--decimal"),
    "two marks": ("a;y\n1.5;3\n2;4,5\n", "Line 3.*'4,5'.*line 2.*'1.5'"),
    "row names": ('"",a,y\n"1",5,2\n', "Column 1 has no name.*--drop column1"),
    "saved index": ("Unnamed: 0,a,y\n0,5,2\n", "--drop 'Unnamed: 0'"),
    "twin predictors": ("a,a,y\n1,2,3\n", "Columns 1, 2 are all named 'a'"),
    "twin targets": ("a,y,y\n1,2,3\n", "Columns 2, 3 are all named 'y'"),
    "totals": (CLEAN + "6.25,1060,9.5\n", "Line 5.*totals.*--skip-lines 5"),
    "data above the header": ("1,2\na,y\n3,4\n", "Line 1 looks like data"),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding"),
    "utf-16": ("a,y\n1,2\n".encode("utf-16-le"), "--encoding"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_options_that_messages_name(read):
    assert len(read(REFUSED["totals"][0], keep_totals=True).y) == 4
    labelled = "who,a,y\nAnn,1,2\nTotal,9,9\n"
    with pytest.raises(InputError, match="Line 3.*labelled 'Total'"):
        read(labelled, drop=["who"])
    assert values(read(labelled, drop=["who"], skip_lines=[3])) == [[1, 2]]
    assert values(read("a;y\n1.234;3\n", decimal=",")) == [[1234, 3]]
    assert values(read("a;y\n1.234;3\n", decimal=".")) == [[1.234, 3]]
    table = read("a,b,y\n1,NA,2\n,1,3\nTRUE,4,5\n", drop_missing=True)
    assert values(table) == [[1, 4, 5]] and "2 of 3 rows" in table.notes[0]
    table = read("a,w,b,c,y\n1,2,3,x,4\n", columns=["B", "a"], weights="w")
    assert (values(table), table.weights.tolist()) == ([[3, 1, 4]], [2])
    with pytest.raises(InputError, match="named twice"):
        read(CLEAN, columns=["size", "y"])
    with pytest.raises(InputError, match="Line 3 has the weight -2.25"):
        read(CLEAN, weights="âge")


def test_a_row_counter_gets_a_note(read):
    table = read("id,a,y\n" + "".join(f"{k},{k % 3},{k % 5}\n" for k in range(12)))
    assert "--drop id" in table.notes[0]


def test_a_cut_gzip_file_is_refused(read):
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(gzip.compress(CLEAN.encode())[:-5], "data.csv.gz")


@pytest.mark.parametrize("shape", [(3, 5000), (15_000, 3)])
def test_wide_and_long_files_are_exact_and_checked_to_the_end(read, shape):
    truth = np.random.default_rng(0).normal(size=shape).tolist()
    lines = [[*(f"x{j}" for j in range(shape[1] - 1)), "y"], *truth]
    text = "".join(";".join(map(str, line)).replace(".", ",") + "\n" for line in lines)
    assert values(read(text)) == truth
    with pytest.raises(InputError, match=f"Line {shape[0] + 2}, column 'y' holds '1.234'"):
        read(text + "1;" * (shape[1] - 1) + "1.234\n")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-1e15, 1e15), st.sampled_from(["", ",.2f", ".3f", ".17E", ",.0f"]), st.booleans())
def test_a_number_is_read_as_written_or_refused(value, style, european):
    text = format(value, style)
    truth, mark = float(text.replace(",", "")), ".,"[european]
    text = text.translate(str.maketrans(".,", ",.")) if european else text
    assert Numerals(mark, ";").convert([text], str)[0] == truth
    unaided = Numerals(None, ";")
    found = unaided.convert([text], str)[0]
    if len(set(readings(text).values())) == 1:
        unaided.require_unambiguous()
        assert found == truth
    else:
        with pytest.raises(InputError, match="--decimal"):
            unaided.require_unambiguous()


def test_parquet(tmp_path):
    frame = pl.DataFrame({
        "nested": [{"u": 1, "v": [2]}] * 3, "a": pl.Series([1.5, 2.25, 3]).cast(pl.Decimal(9, 2)),
        "A": [True, False, True], "day": pl.Series([1, 2, 3]).cast(pl.Date), "n": [4, None, 6],
        "y": [0.1, math.pi, 7],
    })  # fmt: skip
    path = tmp_path / "k=1" / "part[0].parquet"
    path.parent.mkdir()
    with path.open("wb") as file:
        frame.write_parquet(file)
    frame.head(1).write_parquet(path.with_name("part0.parquet"))  # what the pattern would match

    def read(**options):
        return read_table(str(path), Request("Y", **options))

    table = read(drop=["nested", "day", "n"])
    assert table.names == ["a", "A"]
    assert values(table) == [[1.5, 1, 0.1], [2.25, 0, math.pi], [3, 1, 7]]
    with pytest.raises(InputError, match="'day' has type DATE.*--drop day"):
        read(drop=["nested"])
    with pytest.raises(InputError, match="Row 2, column 'n'.*--drop-missing"):
        read(columns=["n"])
    assert values(read(columns=["n"], skip_lines=[2])) == [[4, 0.1], [6, 7]]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read"):
        read()
