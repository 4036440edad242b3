import pytest
from contract import SourceContract


class TestCsv(SourceContract):
    @pytest.fixture
    def put(self, tmp_path):
        def put(frame):
            frame.to_csv(path := tmp_path / "table.csv", index=False)
            return path

        return put


class TestCompressedTsv(SourceContract):
    @pytest.fixture
    def put(self, tmp_path):
        def put(frame):
            path, quick = tmp_path / "table.tsv.gz", {"method": "gzip", "compresslevel": 1}
            frame.to_csv(path, sep="\t", na_rep="NA", index=False, compression=quick)
            return path

        return put


class TestWorkbook(SourceContract):
    @pytest.fixture
    def put(self, tmp_path):
        def put(frame):
            frame.to_excel(path := tmp_path / "table.xlsx", index=False)
            return path

        return put
