import polars as pl
import pyarrow as pa
import pytest
from contract import SourceContract


class TestPandas(SourceContract):
    @pytest.fixture
    def put(self):
        return lambda frame: frame


class TestArrow(SourceContract):
    @pytest.fixture
    def put(self):
        return pa.table


class TestPolars(SourceContract):
    @pytest.fixture(params=["eager", "lazy"])
    def put(self, request):
        return lambda frame: getattr(
            pl.from_pandas(frame), "lazy" if request.param == "lazy" else "clone"
        )()
