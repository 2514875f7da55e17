import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from betahat.core.errors import InputError
from betahat.data.table import as_table

WANTED = ("signal", "V", "time", "s", "c")
BODY = "0.5,1250.25,A\n1.125,-0.004,B\n2,12,C\n"
CLEAN = "time,signal,run\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = "  time   signal run\n   0.5  1250.25   A \n 1.125   -0.004   B\n     2       12   C\n"
SETTINGS = "".join(f"Setting {i}: {i / 2} mV\n" for i in range(40))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "data.csv"

    def read(content, wanted=WANTED):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return as_table(path, wanted)

    return read


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"([^;\n]+)", r'"\1"', EUROPEAN).replace(";", ","),
    "aligned": ALIGNED,
    "aligned with tabs": "time\t\tsignal\n0.5\t\t1250.25\n1.125\t\t-0.004\n2\t\t12\n",
    "aligned with both": "time \t signal\n0.5 \t1250.25\n1.125\t-0.004\n2  \t  12\n",
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": re.sub(r"([^,\n]+)", r'"\1"', CLEAN).replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index without a name": ",time,signal\n0,0.5,1250.25\n1,1.125,-0.004\n2,2,12\n",
    "blank rows": "\n" + CLEAN.replace("A\n", "A\n\n  \n,,\n") + ",,\n\n",
    "title": "Decay of the sample, second try\n\n" + CLEAN,
    "padded title": "signal,,\n,,\n" + CLEAN,
    "title with a quote": 'Decay, 5" disc\n' + CLEAN,
    "name over two lines": CLEAN.replace("run", '"run\nlabel"'),
    "row commented out": "n,time,signal\n1,0.5,1250.25\n#2,1,9\n3,1.125,-0.004\n4,2,12\n",
    "title with the names": "signal vs time\n" + ALIGNED,
    "title with more names": "Fit of signal to time with V and s and c\n" + ALIGNED,
    "settings": "sep=;\ntime;12:00\nV;3,5\n" + EUROPEAN,
    "many settings": SETTINGS + CLEAN,
    "comments": "# signal = V exp(-time)\n" + CLEAN.replace("A\n", 'A\n# lamp, 5" off\n') + "#end",
    "many comments below the header": EUROPEAN.replace("run\n", "run\n" + "# lamp\n" * 70),
    "header in a comment": "# made by np.savetxt\n#" + ALIGNED,
    "units that are also names": "time,signal,run\ns,V,\n" + BODY,
    "no units": "time,signal,run\n-,-,\n" + BODY,
    "aligned with crlf": ALIGNED.replace("\n", "\r\n"),
    "header in a tight comment": "#" + CLEAN,
    "units and remarks": "time,signal,run\n1/s,m^2,-\nclock,raw,\n" + BODY,
    "groups above the names": "Input,Output,\n" + CLEAN,
    "labels with hashes": "#,time,signal\n#1,0.5,1250.25\n#2,1.125,-0.004\n#3,2,12\n",
    "in a Markdown fence": f"```csv\n{CLEAN}```\n",
    "a Markdown table": "```\n|time|signal|\n|:--|--:|\n|0.5|1250.25|\n|1.125|-0.004|\n|2|12|\n```",
    "decimal commas and spaces": "time signal\n0,5 1250,25\n1,125 -0,004\n2,0 12,0\n",
    "aligned decimal commas": ALIGNED.replace(".", ","),
    "aligned with quotes": ALIGNED.replace("A", '"first run"'),
    "spaces in labels": "run name,time,signal\nrun 1,0.5,1250.25\nrun 2,1.125,-0.004\nrun 3,2,12\n",
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands spaces": EUROPEAN.replace("1250", "1\N{NO-BREAK SPACE}250"),
    "full-width digits": CLEAN.replace(",12,", ",\uff11\uff12,"),
    "inches": CLEAN.replace("A", '5" disc'),
    "other spellings": CLEAN.replace("-0.004", "\N{MINUS SIGN}4e-3").replace(",12,", ",+1.2D+01,"),
}


@pytest.mark.parametrize("case", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, case):
    table = read(SAME_AS_CLEAN[case])
    assert table.numbers("time").tolist() == [0.5, 1.125, 2]
    assert table.numbers("signal").tolist() == [1250.25, -0.004, 12]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["T (°C)", "Größe", "µm", "année", "x²"])
def test_encodings(read, encoding, name):
    assert read(f"{name};y\n1;2\n3;4\n".encode(encoding), ("y",)).names == (name, "y")


def test_names_are_found_even_if_none_is_wanted(read):
    assert read("A title\nt (s),y (V)\n1,2\n3,4\n").names == ("t (s)", "y (V)")


def test_one_column(read):
    assert read("time\n1.5\n2\n-3\n").numbers("time").tolist() == [1.5, 2, -3]


@pytest.mark.parametrize("cell", ["", " ", "NA", "n/a", "#N/A", "NaN", "null", ".", "-", '""'])
def test_missing_cells(read, cell):
    table = read(f"time,signal\n{cell},1\n2,3\n")
    np.testing.assert_array_equal(table.numbers("time"), [np.nan, 2])


@pytest.mark.parametrize("separator", ", ")
def test_a_late_row_of_missing_cells_is_still_a_row(read, separator):
    text = "time,signal\n" + "1,2\n" * 60 + "NA,NA\n\n3,4\n"
    assert np.isnan(read(text.replace(",", separator)).numbers("time")).tolist()[-2:] == [1, 0]


def test_a_row_is_blank_only_if_the_other_columns_are_too(read):
    table = read("time,signal,run\n1,2,A\n,,B\n,,\n3,4,C\n,,D\n\n")
    np.testing.assert_array_equal(table.numbers("time"), [1, np.nan, 3, np.nan])
    assert table.variable("run").levels == tuple("ABCD")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("last", ["end", "été"])
def test_the_encoding_of_a_long_file(read, encoding, last):
    table = read(("µm,c\n" + "1.25,abc\n" * 20_000 + f"2,{last}\n").encode(encoding))
    assert (table.numbers("µm").sum(), table.factor("c").levels) == (25_002, ("abc", last))


def test_every_digit_is_kept(read):
    values = np.random.default_rng(1).lognormal(sigma=50, size=2000)
    table = read("time,c\n" + "".join(f"{value!r},1\n" for value in values.tolist()))
    np.testing.assert_array_equal(table.numbers("time"), values)


@pytest.mark.parametrize(("separator", "cell"), [(",", "1.5"), (";", "1,5"), (";", "1,500")])
def test_a_first_fraction_far_down_the_file(read, separator, cell):
    text = "time;c\n" + "1;2\n" * 5000 + f"{cell};2\n"
    assert read(text.replace(";", separator)).numbers("time")[-1] == 1.5


def test_rows_are_located_by_their_lines(read):
    table = read('Title\n\ntime,note\ns,\n1,"two\nlines"\n\n# remark\n2,b\n')
    assert [table.locate(row) for row in (0, 1)] == ["line 5 of data.csv", "line 9 of data.csv"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "3,oops,D\n", "Column 'signal', line 5 of data.csv: 'oops' is not a number"),
        (CLEAN + "#DIV/0!,1,D\n", "line 5 of data.csv: '#DIV/0!' is not a number"),
        (CLEAN + CLEAN, "line 5 of data.csv: 'time' is not a number"),
        ("time,signal\n5 s,1 V\n6 s,2 V\n", "line 2 of data.csv: '5 s' is not a number"),
        (CLEAN + "2024-01-31,1,D\n", "'2024-01-31' is a date"),
        (EUROPEAN + "31.01.2024;1;D\n", "'31.01.2024' is a date"),
        (CLEAN + '3,"1.250,5",D\n', "'1.250,5' has a thousands separator"),
        (EUROPEAN + "3;1.250.500;D\n", "'1.250.500' has a thousands separator"),
        ("time\tsignal\n1\t1,250\n2\t900\n", "line 2 of data.csv: '1,250' is ambiguous"),
        ("time;signal\n0,5;1.250\n1,5;900\n", "line 2 of data.csv: '1.250' is ambiguous"),
        ("time;signal\n" + "0,5;1,5\n" * 60 + "1;1.250\n", "'1.250' is ambiguous"),
        ("time,signal\n" + "1,2\n" * 60 + "1,5,NA\n", "Line 62 of data.csv has more cells"),
        ("time;signal\n1;0.5\n2;0,5\n", "'0,5' lacks the decimal point"),
        ("time,signal\n" + "1,2\n" * 60 + "1,5,false\n", "Line 62 of data.csv has more cells"),
        (CLEAN + "3,5,1,D\n", "Line 5 of data.csv has more cells than the 3 names on line 1"),
        (ALIGNED + "3  D\n", "Line 5 of data.csv has fewer cells"),
        (ALIGNED + "3  D   \n", "Line 5 of data.csv has fewer cells"),
        (CLEAN + '3,1,"D\n4,1,E\n', "Line 5 of data.csv has a stray quotation mark"),
        ("time,signal,time\n1,2,3\n", "Columns 1 and 3"),
        ("n,time,signal\n1,1,2\nTotal,1,2\n", "Line 3 of data.csv has the label 'Total'"),
        ("1,2\n3,4\n", "no row of column names"),
        ("time,signal\n", "no data below the 2 names on line 1"),
        ("", "is empty"),
        (b"PK\x03\x04\x14\x00", "spreadsheet"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_refusals_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        list(map(read(content).numbers, ["time", "signal"]))


def test_paths_that_are_not_files(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="cannot be read"):
            as_table(path, ())


@given(st.lists(st.sampled_from([*'12.,;\t "#-é\n\n\r', "time", "NA"]), max_size=25).map("".join))
@settings(max_examples=300)
def test_any_text_gives_numbers_or_an_input_error(read, text):
    with contextlib.suppress(InputError):
        table = read(text)
        for name in table.names:
            assert table.locate(len(table.numbers(name)) - 1).startswith("line")
