"""A file in another format is named as that, and a table of text never is."""

import bz2
import gzip
import io
import pickle
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import onescan
from onescan.sources.other_formats import HEAD_BYTES, refuse_other_format

FOLDER = Path(__file__).parent / "data" / "other-formats"
ROWS = pd.DataFrame({"x": [1.0, 2, 6], "y": [0.0, 5, 7]})
STORED = {
    "rows.sav": "an SPSS file",
    "rows.zsav": "an SPSS file",
    "rows.por": "an SPSS portable file",
    "version5.xpt": "a SAS transport file",
    "version8.xpt": "a SAS transport file",
    "version8.dta": "a Stata file",
    "calls.vcf": "a VCF file",
    "calls.bcf": "a BCF file",
    "rows.rds": "an RDS file",
    "ascii.rds": "an RDS file",
    "rows.RData": "an RData file",
    "rows.avro": "an Avro file",
}


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("rows.csv"))


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("rows", content)
    return buffer.getvalue()


LINES = ROWS.to_json(orient="records", lines=True)
# Those whose remedy needs only pandas.
CONVERTIBLE = [
    *(("a Stata file", written(ROWS.to_stata, version=number)) for number in (114, 117, 118, 119)),
    ("a Stata file", written(ROWS.to_stata, version=114, byteorder=">")),
    ("a JSON Lines file", LINES.encode()),
    ("a JSON file", ROWS.to_json().encode()),
    ("a JSON file", ROWS.to_json(orient="records", indent=2).encode()),
    *(("a Python pickle", pickle.dumps(ROWS, protocol)) for protocol in (2, 5)),
    ("an ORC file", ROWS.to_orc()),
]
MADE = [
    *CONVERTIBLE,
    ("a SAS file", bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")),
    ("a JSON Lines file", LINES.replace("\n", "\r\n").encode("utf-16")),
    ("a JSON Lines file", (LINES * 30_000).encode("utf-8-sig")),
    ("a JSON file", b"[" + b'{"x": 1.5, "name": "some text"},' * 40_000 + b"{}]"),
    ("a NumPy file", written(np.save, arr=np.eye(2))),
    ("a MATLAB file", written(savemat, mdict={"m": np.eye(2)})),
    ("a MATLAB file", b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(124) + b"\0\2IM"),
    ("a PDF document", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n"),
    ("a web page", ROWS.to_html().encode("utf-8-sig")),
    ("a web page", b"\n<!DOCTYPE html>\n<title>Sign in</title>"),
    ("an XML file", b"<?xml version='1.0'?>\n<data><row><x>1</x></row></data>"),
    (
        "an XML spreadsheet",
        b'<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">',
    ),
    ("a tar archive", written(tar)),
]


def names(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize("file", STORED)
def test_files_from_other_programs(file):
    with pytest.raises(onescan.DataError, match=f"{file} is {STORED[file]}\\. Convert"):
        onescan.summarize(FOLDER / file)


@pytest.mark.parametrize(("name", "content"), MADE, ids=names)
def test_under_any_name_compressed_or_piped(tmp_path, monkeypatch, name, content):
    forms = {"a.csv": bytes, "a.xls": bytes, "a.parquet": bytes, "a.gz": gzip.compress}
    for file, form in (forms | {"a.bz2": bz2.compress, "a.zip": zipped}).items():
        (tmp_path / file).write_bytes(form(content))
        with pytest.raises(onescan.DataError, match=f"{file} is {name}\\."):
            onescan.summarize(tmp_path / file)
    with pytest.raises(onescan.DataError, match=f"a.csv is {name}\\."):
        onescan.source(tmp_path / "a.csv", encoding="latin-1", transposed=True)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with pytest.raises(onescan.DataError, match=f"standard input is {name}\\."):
        onescan.summarize("-")


@pytest.mark.parametrize(("name", "content"), CONVERTIBLE, ids=names)
def test_the_remedy_works_as_printed(tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    Path("the file").write_bytes(content)
    with pytest.raises(onescan.DataError) as caught:
        onescan.summarize("the file")
    exec(str(caught.value).partition("in Python: ")[2], {"pandas": pd})
    assert onescan.summarize("data.parquet", ["x", "y"]).mean.tolist() == [3, 4]


@pytest.mark.parametrize("first", ["0.parquet", "0.csv"])
def test_among_other_files(tmp_path, first):
    getattr(ROWS, f"to_{first[2:]}")(tmp_path / first)
    ROWS.to_stata(tmp_path / "1.dta")
    with pytest.raises(onescan.DataError, match=r"1.dta is a Stata file"):
        onescan.summarize(tmp_path)


def test_a_compressed_parquet_file(tmp_path):
    (path := tmp_path / "a.parquet.gz").write_bytes(gzip.compress(ROWS.to_parquet()))
    with pytest.raises(onescan.DataError, match=r"is a Parquet file\. Give the path"):
        onescan.summarize(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "start",
    [
        *("ORC", "ORCID", "BCF", "Obj", "X", "A", "RDX2", "PAR1", "$FL2", "%PDF", "€", "f", "r"),
        *("MATLAB 5.0 MAT-file", "HEADER RECORD", "<table>", "<html>", "<5", "[a]", "[[1]]", "{}"),
        *('{"a": 1}', '{"title": "a line above the header"}\nx', "[{x}]", '{"a'),
    ],
)
def test_a_table_of_text_is_never_taken_for_one(start, encoding):
    for rows in (3, HEAD_BYTES // 4):
        text = f"{start},y\n" + "1,2\n" * rows
        refuse_other_format(text.encode(encoding)[:HEAD_BYTES], "the table")
