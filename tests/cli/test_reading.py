"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import gzip
import math
import re
import sys

import numpy as np
import openpyxl
import pandas as pd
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
        return read_table(str(tmp_path / name), Request([target], **options))

    return run


def values(table):
    return np.column_stack([table.matrix, table.y]).tolist()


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
    "units": (CLEAN.replace("y\n", "y\nkg,m,s\n"), {"skip_lines": [range(2, 3)]}),
    "row names": (re.sub(r"\n(?=.)", "\nx,", "," + CLEAN), {"drop": ["column1"]}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_same_table(read, content, options):
    table = read(content, **options)
    assert (table.schema.names, values(table), table.notes) == (("âge", "size"), VALUES, [])


@pytest.mark.parametrize(
    "title", ["Survey of y, by age, size, town, 2024\n\n", "target;y\nrows;3\n", "sep=;\n"]
)
def test_text_above_the_header_is_skipped_with_a_note(read, title):
    table = read(title + EUROPEAN)
    assert values(table) == VALUES
    assert f"line {title.count(chr(10)) + 1} as the header" in table.notes[0]


def test_names_with_commas_line_breaks_and_other_letter_case(read):
    table = read('weight, kg;"body\nmass";Y;y\n1,5;2,5;3,5;4,5\n')
    assert (table.schema.names, table.y.tolist()) == (("weight, kg", "body mass", "Y"), [4.5])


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
    "amounts": ("my fee,y\n$3,1\n$4,2\n", "Line 2, column 'my fee' holds '.3'.*--drop 'my fee'"),
    "many labels": (
        "a,y\n" + "".join(f"k{k % 15},{k}\n" for k in range(20)),
        "15 different labels in 20 rows.*--factor a.*--drop a",
    ),
    "two spellings": ("a,y\nno,1\nNo.,2\nno,3\n", "'No.', 'no', which look alike.*--factor a"),
    "text target": ("a,y\n1,no\n2,yes\n3,no\n", "Line 2, column 'y'.*--loss logistic"),
    "date": ("day;a;y\n01.02.2024;1;2\n", "'01.02.2024'.*--drop day"),
    "underscore": ("month,y\n1,2\n2020_01,3\n", "'2020_01'"),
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
    "unnamed column": ("a,,y\n1,5,2\n", "'column2' holds '5', but has no name.*--drop column2"),
    "other header": ("a,y\n1,2\n\nb,z\n3,4\n", "Line 4.*second table"),
    "totals among names": ("who,a,y\nAnn,1,2\nTotal,9,9\n", "Line 3.*labelled 'Total'"),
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
    assert values(read(labelled, drop=["who"], skip_lines=[range(3, 4)])) == [[1, 2]]
    assert values(read("a;y\n1.234;3\n", decimal=",")) == [[1234, 3]]
    assert values(read("a;y\n1.234;3\n", decimal=".")) == [[1.234, 3]]
    table = read("a,b,y\n1,NA,2\n,1,3\nTRUE,4,5\n", drop_missing=True)
    assert values(table) == [[1, 4, 5]] and "2 of 3 rows" in table.notes[0]
    table = read("a,w,b,c,y\n1,2,3,x,4\n", columns=["B", "a"], weights="w")
    assert (values(table), table.roles["weights"].tolist()) == ([[3, 1, 4]], [2])
    with pytest.raises(InputError, match="named twice"):
        read(CLEAN, columns=["size", "y"])
    with pytest.raises(InputError, match="Line 3 has the weight -2.25"):
        read(CLEAN, weights="âge")


@pytest.mark.parametrize(
    ("name", "cells"), [("", "112"), ("Unnamed: 0", "012"), ("rownames", "123"), ("who", "uvw")]
)
def test_row_names_are_skipped_with_a_note(read, name, cells):
    lines = zip([name, *cells], CLEAN.splitlines(), strict=True)
    table = read("".join(f"{label},{line}\n" for label, line in lines))
    assert values(table) == VALUES and "row names" in table.notes[0]


def test_factors_are_learnt_from_the_rows_that_are_kept(read):
    text = "k,n,y\nNone,10,1\nAverage ,2,2\nNA,2,3\nrare,2,\nAverage,2,4\n"
    table = read(text, drop_missing=True, factor=["n"])
    assert table.schema.names == ("k=Average", "k=None", "n=2", "n=10")
    assert values(table) == [[0, 1, 0, 1, 1], [1, 0, 1, 0, 2], [1, 0, 1, 0, 4]]


def test_one_error_names_every_column_that_needs_a_decision(read):
    with pytest.raises(InputError) as caught:
        read("a,b,c,y\n1,5%,1,1\n?,6%,,2\n3,7%,3,3\nx,8%,4,4\n5,9%,5,5\n")
    a, b, c = str(caught.value).splitlines()
    assert "'?'" in a and "'x' (line 5)" in a and "--skip-lines 3 5" in a
    assert "--drop b" in b and "--drop-missing" in c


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
        assert (found, unaided.doubts()) == (truth, [])
    else:
        assert "--decimal" in unaided.doubts()[0]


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
        return read_table(str(path), Request(["Y"], **options))

    table = read(drop=["nested", "day", "n"])
    assert table.schema.names == ("a", "A")
    assert values(table) == [[1.5, 1, 0.1], [2.25, 0, math.pi], [3, 1, 7]]
    with pytest.raises(InputError, match="'day' has type date.*--drop day"):
        read(drop=["nested"])
    with pytest.raises(InputError, match="Row 2, column 'n'.*--drop-missing"):
        read(columns=["n"])
    assert values(read(columns=["n"], skip_lines=[range(2, 3)])) == [[4, 0.1], [6, 7]]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read"):
        read()


def test_parquet_from_pandas(read):
    frame = pd.DataFrame({"a": [1.5, 2, 4], "k": pd.Categorical([7, 7, 8]), "y": [3.0, 1, 2]})
    for index in (pd.Index([5, 9, 2], name="id"), pd.Index([5, 9, 2])):
        table = read(frame.set_axis(index).to_parquet(), "data.parquet", factor=["k"])
        assert table.schema.names == ("a", "k=7", "k=8") and "row names" in table.notes[0]
    odd = frame.assign(wait=pd.to_timedelta([1, 2, 3], "s"), code=["01", "02", "01"])
    with pytest.raises(InputError, match="(?s)'wait' has type duration.*'code'.*--factor code"):
        read(odd.to_parquet(), "data.parquet")


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX names and links")
def test_a_path_opens_the_file_that_the_system_would(tmp_path):
    (tmp_path / "far/a").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/a")
    for k, name in enumerate(["far/a\\b[1].parquet", "far/a/b1.parquet", "a\\b[1].parquet"]):
        (tmp_path / name).write_bytes(pd.DataFrame({"a": [k], "y": [1]}).to_parquet())
    assert values(read_table(f"{tmp_path}/link/../a\\b[1].parquet", Request(["y"]))) == [[0, 1]]


def test_a_workbook(tmp_path, read):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in [["Survey"], [], ["âge", "size", "y"], *VALUES]:
        book.active.append(row)
    for row in [["a", "y"], [1.234, 2], ["#DIV/0!", 3], [5, 6]]:
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    book.save(path)
    table = read(path.read_bytes(), "data.xlsx", decimal=",")
    assert values(table) == VALUES and "--sheet" in table.notes[1]
    with pytest.raises(InputError, match="Line 3, column 'a' holds '#DIV/0!'"):
        read(path.read_bytes(), "data.xlsx", sheet="More")
    with pytest.raises(InputError, match="cannot be read as an xlsx"):
        read(CLEAN, "data.xlsx")


def test_an_unsupported_format_and_a_missing_extra_are_named(read, monkeypatch):
    with pytest.raises(InputError, match="Stata format .* not supported"):
        read(b"\x01\x02", "data.dta")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"penopt\[xlsx\]"):
        read(b"PK", "data.xlsx")
