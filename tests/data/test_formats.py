import datetime
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from betahat.core.errors import InputError
from betahat.data.factors import label
from betahat.data.table import as_table

WANTED = ("signal", "a", "k", "time")
TIME, SIGNAL = [0.5, 1.125, 2], [1 / 4, -1.23456789012345e-14, 1e22]
TABLE = [["time", "signal"], *zip(TIME, SIGNAL, strict=True)]
CSV = "".join(f"{time},{signal}\n" for time, signal in TABLE)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
                if "=1/0" in row:
                    sheet.write_formula(i, 0, row[0], None, "#DIV/0!")
            if name == "hidden":
                sheet.hide()
    return path


def assert_is_the_table(table, names=("time", "signal")):
    assert [table.numbers(name).tolist() for name in names] == [TIME, SIGNAL]


BOOKS = {
    "clean": {"one": TABLE},
    "title and units": {"one": [["Decay\nof 3 May"], [], TABLE[0], ["s", "V"], *TABLE[1:]]},
    "away from the corner": {"one": [[], [], *([None, None, *row] for row in TABLE)]},
    "a remark beside it": {"one": [*TABLE[:2], [*TABLE[2], 'lamp, 5" off'], TABLE[3]]},
    "a blank row": {"one": [*TABLE[:2], [], *TABLE[2:]]},
    "numbers as text": {"one": [[str(cell).replace(".", ",") for cell in row] for row in TABLE]},
    "other sheets": {
        "notes": [["signal"], ["measured by day"]],
        "results": [["a", "k"], [1, 2]],
        "data": TABLE,
        "empty": [],
        "hidden": TABLE[:2],
    },
}


@pytest.mark.parametrize("case", BOOKS)
def test_a_workbook_reads_as_the_clean_file(tmp_path, case):
    assert_is_the_table(as_table(workbook(tmp_path / "a.xlsx", **BOOKS[case]), WANTED))


def test_like_sheets_are_chosen_by_name(tmp_path):
    path = workbook(tmp_path / "a.xlsx", first=TABLE[:2], second=TABLE)
    with pytest.raises(InputError, match=r"'first' and 'second'.*a\.xlsx#first"):
        as_table(path, WANTED)
    with pytest.raises(InputError, match="no sheet 'third'"):
        as_table(f"{path}#third", WANTED)
    assert_is_the_table(as_table(f"{path}#Second", WANTED))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([3, "oops"], "row 7 of sheet 'one' of a.xlsx: 'oops' is not a number"),
        ([datetime.date(2024, 1, 31), 1], "'2024-01-31' is a date"),
        (["=1/0", 1], "row 7 of sheet 'one' of a.xlsx: '#DIV/0!' is not a number"),
        (["Total", 1], "Row 7 of sheet 'one' of a.xlsx has the label 'Total'"),
    ],
)
def test_a_fault_in_a_sheet_is_located(tmp_path, row, message):
    path = workbook(tmp_path / "a.xlsx", one=[[], ["Two\nlines"], *TABLE, row])
    with pytest.raises(InputError, match=re.escape(message)):
        assert_is_the_table(as_table(path, WANTED))


def test_parquet_keeps_its_types(tmp_path):
    runs = pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"]))
    frame = pl.DataFrame({"time": TIME, "signal": SIGNAL, "^run.*$": runs, "list": [[1], [], []]})
    frame.write_parquet(tmp_path / "a[1].parquet")
    table = as_table(tmp_path / "a[1].parquet", WANTED)
    assert_is_the_table(table)
    assert table.factor("^run.*$").levels == ("b", "a")
    assert table.locate(1) == "row 2 of a[1].parquet"


@pytest.mark.parametrize("kind", ["csv", "utf-16", "xlsx", "parquet"])
def test_standard_input(monkeypatch, kind):
    content = io.BytesIO(CSV.encode(kind) if kind == "utf-16" else CSV.encode() * (kind == "csv"))
    if kind == "xlsx":
        workbook(content, one=TABLE)
    elif kind == "parquet":
        pl.DataFrame({"time": TIME, "signal": SIGNAL}).write_parquet(content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
    assert_is_the_table(as_table("-", WANTED))
    with pytest.raises(InputError, match="standard input is empty"):
        as_table("-", WANTED)


BARE = CSV.partition("\n")[2]
NO_HEADER = {
    "bare": BARE,
    "spaces": BARE.replace(",", "   "),
    "decimal commas": BARE.replace(",", " ").replace(".", ","),
    "title": "Decay\n\n" + BARE,
    "padded title": "Decay,\n" + BARE,
    "comment": "# seconds, volts\n" + BARE,
    "many comments": "# a test\n" + "# lamp on\n" * 70 + BARE,
    "labels that are also names": BARE.replace("\n", ",a\n"),
    "R's own header": "V1,V2\n" + BARE,
}


@pytest.mark.parametrize("case", NO_HEADER)
def test_columns_without_a_header_go_by_position(tmp_path, case):
    (path := tmp_path / "a.txt").write_text(NO_HEADER[case])
    assert_is_the_table(as_table(path, ("V2", "a", "V1")), ("V1", "V2"))


def test_a_first_row_is_never_guessed_at(tmp_path):
    (path := tmp_path / "a.txt").write_text("Decay\n" + BARE)
    with pytest.raises(InputError, match=r"start on line 2\. .* V1 and V2"):
        as_table(path, ("y", "a", "x"))
    path.write_text("n.d.,n.d.\n" + BARE)
    assert "V1" not in as_table(path, ("V2", "V1")).names
    assert_is_the_table(as_table(workbook(path, one=TABLE[1:]), ("V1",)), ("V1", "V2"))


@pytest.mark.parametrize("separator", [",", "   ", ";"])
@pytest.mark.parametrize("last", ["7", "NA", "oops"])
def test_a_file_that_is_large_enough_to_map(tmp_path, separator, last):
    values = np.random.default_rng(2).normal(size=(30_000, 2))
    text = "".join(f"{a!r}{separator}{b!r}\r\n" for a, b in [*values.tolist()])
    path = tmp_path / "a[1].txt"
    path.write_bytes(f"Title\r\ntime{separator}signal\r\n{text}1{separator}{last}\r\n".encode())
    table = as_table(path, WANTED)
    np.testing.assert_array_equal(table.numbers("time"), [*values[:, 0], 1])
    if last == "oops":
        with pytest.raises(InputError, match="line 30003 of"):
            table.numbers("signal")
    else:
        end = 7 if last == "7" else np.nan
        np.testing.assert_array_equal(table.numbers("signal"), [*values[:, 1], end])


@pytest.mark.parametrize("name", ["Dose (mg)", "dose (MG)", "`Dose (mg)`", " dose  (mg)"])
def test_a_column_is_found_in_any_letter_case(name):
    assert as_table({"Dose (mg)": [1, 2]}, ()).numbers(name).tolist() == [1, 2]


def test_letter_case_is_kept_where_it_matters():
    table = as_table({"Dose": [1], "dose": [2]}, ())
    assert table.numbers("dose").tolist() == [2]
    with pytest.raises(InputError, match="no column 'DOSE'"):
        table.numbers("DOSE")


DAYS = pd.date_range("2024-01-30", periods=3)
FORMATS = [
    "%F",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d.%m.%Y %H:%M",
    "%FT%TZ",
    "%d-%b-%y",
    "%B %d, %Y",
    "%d %b %Y",
    "%d:30",
]
DATES = [
    DAYS.to_numpy(),
    DAYS.tz_localize("UTC"),
    DAYS.to_period("D"),
    DAYS - DAYS[0],
    list(DAYS.date),
    pl.Series(list(DAYS.date)),
    *(list(DAYS.strftime(form)) for form in FORMATS),
]


@pytest.mark.parametrize("dates", DATES, ids=range(len(DATES)))
def test_dates_are_neither_numbers_nor_categories_by_default(dates):
    table = as_table({"day": dates}, ())
    for read in (table.numbers, table.variable):
        with pytest.raises(InputError, match="Convert dates and times to numbers"):
            read("day")


def test_dates_may_name_groups():
    days = as_table({"day": np.array(["2024-02-01", "NaT", "2024-01-31"], "M8[ns]")}, ())
    assert days.factor("day").levels == ("2024-01-31", "2024-02-01")
    assert days.factor("day").codes.tolist() == [1, -1, 0]
    for day in (DAYS[1], DAYS[1].date(), DAYS.to_numpy()[1]):
        assert label(day) == "2024-01-31"


@pytest.mark.parametrize("labels", [["1:10", "1:20"], ["10-19", "20-29"], ["May", "June"]])
def test_labels_that_resemble_dates_are_categories(labels):
    assert set(as_table({"g": labels}, ()).variable("g").levels) == set(labels)
