import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from arrays.engines import engine
from contract import NUMBERS, assert_summarises, table

import onescan
from onescan.api.arrays import write_array
from onescan.cli import run
from onescan.output.tiledb import arrays, folder
from onescan.sources.tiledb.engine import RESULT_FILE

tiledb = engine("tiledb")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "array"


def stored(path, attribute="value"):
    """The array as any TileDB user would read it."""
    with tiledb.open(str(path)) as array:
        rows = json.loads(array.meta.get("rows", "null"))
        return pd.DataFrame(array[:][attribute], rows, json.loads(array.meta["columns"]))


def test_a_table_keeps_its_numbers_gaps_and_labels(path, monkeypatch, capsys):
    monkeypatch.setattr(arrays, "_STRIPE_CELLS", 100)
    monkeypatch.setattr(arrays, "_TILE_CELLS", 60)
    frame = table().rename(columns={"a": "größe"}).astype(float)
    frame.loc[::9, "b"] = np.nan
    frame.index = [f"00{row}é" for row in frame.index]
    write_array(onescan.source(frame.assign(word="x").reset_index(), id="index"), path)
    pd.testing.assert_frame_equal(stored(path), frame)
    assert "Left out 'word'" in capsys.readouterr().err
    assert onescan.source(path).schema.label == "index"
    assert_summarises(onescan.summarize(path), frame.dropna())


def test_an_array_is_reduced_to_what_screening_kept_but_not_in_place(path):
    frame = table()
    write_array(frame, path)
    kept = [*onescan.screen(path, "b", keep=2).index, "b"]
    for thing in (path, onescan.summarize(path)):
        with pytest.raises(onescan.Error, match="destroy the input"):
            write_array(thing, path, columns=kept, replace=True)
    assert list(path.parent.iterdir()) == [path]
    write_array(path, smaller := path.with_name("smaller"), columns=kept, where="k = 1")
    expected = frame.loc[frame.k == 1, kept].reset_index(drop=True)
    pd.testing.assert_frame_equal(stored(smaller), expected)


def test_a_summary_is_gamma_to_tiledb_and_exact_to_onescan(path):
    frame = table()[NUMBERS] + 1e8
    write_array(onescan.summarize(frame), path)
    design = frame.assign(**{"(Intercept)": 1.0})[["(Intercept)", *NUMBERS]]
    pd.testing.assert_frame_equal(stored(path, "gamma"), design.T @ design, rtol=1e-13)
    assert_summarises(onescan.load(path), frame)
    assert_summarises(onescan.load(path / RESULT_FILE), frame)
    with pytest.raises(onescan.DataError, match="stored result"):
        onescan.source(path)


def test_an_array_of_rows_is_not_a_result_to_load(path):
    write_array(table(), path)
    with pytest.raises(onescan.DataError, match="holds rows, not a stored result"):
        onescan.load(path)


def test_a_chain_has_a_cell_for_each_variable_drawn(path, monkeypatch):
    monkeypatch.setattr(arrays, "_DRAWS_A_WRITE", 10)
    frame = table(30).rename(columns={"a": "größe"})
    selection = onescan.select(frame, "k", sampler="gibbs", sweeps=200, burn=20, chains=2)
    assert not selection.draws.sizes.all()
    write_array(selection, path)
    with tiledb.open(str(path)) as array:
        cells = array[:]
        assert json.loads(array.meta["sweeps"]) == [180, 180]
    names = [name.decode() for name in cells["variable"]]
    expected = selection.draws.to_frame().dropna()
    assert "größe" in names
    assert sorted(zip(cells["chain"], cells["sweep"], names, strict=True)) == sorted(
        expected.itertuples(index=False, name=None)
    )
    pd.testing.assert_frame_equal(onescan.load(path).inclusion, selection.inclusion)


def test_what_has_no_form_as_an_array_is_refused(path):
    frame = table()
    with pytest.raises(onescan.Error, match="not a PCA"):
        write_array(onescan.pca(frame), path)
    with pytest.raises(onescan.Error, match="no chain"):
        write_array(onescan.select(frame, "b", sampler="exact"), path)
    with pytest.raises(onescan.Error, match="only to a table"):
        write_array(onescan.summarize(frame), path, where="a > 0")
    with pytest.raises(onescan.DataError, match="no rows"):
        write_array(frame, path, where="a > 1000")
    with pytest.raises(onescan.Error, match="Cannot write"):
        write_array(frame, path / "no" / "parent")
    assert not list(path.parent.iterdir())


def test_too_many_labels_are_refused_with_a_way_out(path, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_LABELS", 10)
    data = onescan.source(table().reset_index(), id="index")
    with pytest.raises(onescan.TooLargeError, match="excluding 'index'"):
        write_array(data, path)
    write_array(data, path, exclude="index")
    pd.testing.assert_frame_equal(stored(path), table().astype(float))


def test_nothing_is_overwritten_unasked_and_only_an_array_ever(path, tmp_path):
    write_array(np.eye(3), path)
    with pytest.raises(onescan.Error, match="`replace`"):
        write_array(np.eye(2), path)
    with pytest.raises(onescan.Error, match="not a TileDB array"):
        write_array(np.eye(2), tmp_path, replace=True)
    np.testing.assert_array_equal(stored(path), np.eye(3))


def test_replacing_where_folders_cannot_be_swapped_in_one_step(path, monkeypatch):
    monkeypatch.setattr(folder, "_RENAME_EXCHANGE", -1)
    write_array(np.eye(3), path)
    write_array(np.eye(2), path, replace=True)
    np.testing.assert_array_equal(stored(path), np.eye(2))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", 1),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_a_failed_or_killed_write_leaves_the_earlier_array(path, mishap, status):
    write_array(np.eye(3), path)
    script = f"""
import os, resource, signal, sys, numpy
from onescan.api.arrays import write_array
from onescan.output.tiledb import arrays
copy = arrays._copy_stripes
arrays._copy_stripes = lambda *arguments: ({mishap}, copy(*arguments))
write_array(numpy.eye(100), sys.argv[1], replace=True)
"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == status
    assert status < 0 or "DataError: Cannot write" in done.stderr
    np.testing.assert_array_equal(stored(path), np.eye(3))


def test_the_commands_import_a_matrix_and_store_its_summary(path, tmp_path):
    frame = table(20).rename(index="p{:03}".format).astype(float)
    frame.T.to_csv(genes := tmp_path / "genes.tsv", sep="\t")
    command = ["tiledb", "import", str(genes), str(path), "--transposed", "--exclude", "k"]
    assert run(command) == 0
    pd.testing.assert_frame_equal(stored(path), frame[NUMBERS])
    assert run(command) == 1
    assert run([*command, "--replace"]) == 0
    saved, gamma = str(tmp_path / "s.onescan"), tmp_path / "gamma"
    assert run(["summarize", str(path), "-o", saved]) == 0
    assert run(["tiledb", "store", saved, str(gamma)]) == 0
    np.testing.assert_allclose(stored(gamma, "gamma").iloc[0], [20, *frame[NUMBERS].sum()])
