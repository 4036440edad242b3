import pytest

from onescan.sources.text import delimited, table, transposed


@pytest.fixture
def save(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(table, "_SAMPLE", 2000)
    monkeypatch.setattr(delimited, "_SMALLEST_CHUNK", 3000)
    monkeypatch.setattr(delimited, "_LARGEST_CHUNK", 3000)
    monkeypatch.setattr(transposed, "_CHUNK", 3000)
    monkeypatch.setattr(transposed, "_MOST_BYTES_IN_MEMORY", 3000)
