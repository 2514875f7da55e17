import datetime
import re
import subprocess
import sys
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest

from betahat.core.errors import InputError
from betahat.data.table import as_table

DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, None, 3]},
        {" x ": (1.0, np.nan, 3.0), "unused": "anything"},
        {"x": np.array([1, 0, np.nan, 0, 3, 0])[::2]},
        {"x": np.array([[1], [np.nan], [3]], dtype=">f4")},
        {"x": np.ma.array([1, 2, 3], mask=[0, 1, 0])},
        {"x": ["1", "NA", " 3.0"]},
        {"x": [True, pd.NA, Decimal(3)]},
        {"x": pd.Series([1, None, 3], index=[7, 5, 6])},
        MappingProxyType({"x": np.array([b"1", b"", b"3"])}),
        np.array([("a", 1), ("b", np.nan), ("c", 3)], dtype=[("label", "U1"), ("x", "f8")]),
        *(
            pd.DataFrame({0: list("abc"), "x": pd.Series([1, None, 3], dtype=dtype)})
            for dtype in ("float64", "float32", "Int64", "Float64", "object", "category", "string")
        ),
        *(
            pl.DataFrame({"label": list("abc"), "x": [1, None, 3]}).cast({"x": dtype})
            for dtype in (pl.Float64, pl.Float32, pl.UInt8, pl.String, pl.Decimal(5, 2))
        ),
    ],
)
def test_every_container_gives_contiguous_float64(data):
    numbers = as_table(data, ()).numbers("x")
    np.testing.assert_array_equal(numbers, np.array([1, np.nan, 3]), strict=True)
    assert type(numbers) is np.ndarray
    assert numbers.flags.c_contiguous


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_float64_is_not_copied(container):
    data = container({"x": np.arange(5.0), "y": np.ones(5)})
    assert np.shares_memory(as_table(data, ()).numbers("y"), np.asarray(data["y"]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1, "two"]}, "Column 'y', row 2: 'two' is not a number"),
        (pd.DataFrame({"x": ["1", "<5"]}), "Column 'x', row 2: '<5' is not a number"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "'x' has 2 rows and 'y' has 3"),
        ({"x": 3.0}, "a single float"),
        ({"x": np.ones((2, 2))}, "shape (2, 2)"),
        ({"x": [[1], [2, 3]]}, "single numbers"),
        ({"x": [1j]}, "complex"),
        ({"x": DAYS}, "Convert dates"),
        ({"x": np.array([1], dtype="m8[s]")}, "Convert dates"),
        (pl.DataFrame({"x": DAYS}), "Convert dates"),
        (pd.DataFrame({"x": pd.to_datetime(DAYS)}), "Convert dates"),
        (pd.DataFrame({"x": pd.to_datetime(DAYS, utc=True)}), "Convert dates"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "y", "x"]), "Columns 1 and 3"),
        ({"t": [1], "u": [1]}, "no column 'x'. Their columns are 't' and 'u'"),
        (np.ones((3, 2)), "must have named columns"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=re.escape(message)):
        list(map(as_table(data, ()).numbers, "xy"))


def test_a_dict_imports_no_frame_library():
    code = (
        "import sys; from betahat.data.table import as_table;"
        "as_table({'x': [1, None]}, ()).numbers('x');"
        "assert not {'pandas', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
