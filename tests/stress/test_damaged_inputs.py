"""A damaged table is refused by name, wherever its format can show the damage."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from plink.filesets import calls, write_bed
from pyarrow import feather, parquet

import onescan

TABLE = pd.DataFrame({"a": np.arange(6.0), "k": ["north", "south"] * 3})
WRITERS = {
    "feather": lambda rows, path: feather.write_feather(rows, path, "uncompressed", chunksize=3),
    "parquet": lambda rows, path: parquet.write_table(rows, path, compression="none"),
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("old", [b"north", b'"kind"'])
def test_arrows_text_and_metadata(tmp_path, form, old):
    WRITERS[form](pa.table(TABLE), path := tmp_path / f"rows.{form}")
    content = path.read_bytes()
    if (form, old) == ("parquet", b'"kind"'):  # Arrow prefers its own copy of the metadata.
        content = content.replace(b"ARROW:schema", b"ARROW:unused")
    path.write_bytes(content.replace(old, old[:-1] + b"\xff"))
    with pytest.raises(onescan.DataError, match=rf"rows\.{form} is damaged"):
        onescan.summarize(path, factors="k")


def test_an_offset_that_points_outside_a_feather_file(tmp_path):
    WRITERS["feather"](pa.table({"k": pa.array(TABLE.k, pa.string())}), path := tmp_path / "rows")
    good, bad = (np.array([0, 5, third], "<i4").tobytes() for third in (10, 2**30))
    path.write_bytes(path.read_bytes().replace(good, bad))
    with pytest.raises(onescan.DataError, match="rows is damaged"):
        onescan.summarize(path, factors="k")


def test_an_exported_parquet_file_has_checksums(tmp_path):
    onescan.export(pd.DataFrame({"a": [1.5, np.pi, 9]}), path := tmp_path / "rows.parquet")
    path.write_bytes(path.read_bytes().replace(*(np.float64(it).tobytes() for it in (np.pi, 3))))
    with pytest.raises(onescan.DataError, match="is damaged"):
        onescan.summarize(path)


@pytest.mark.parametrize("mark", [b"HEAP", b"TREE", b"SNOD"])
def test_the_structures_of_a_sparse_h5ad(tmp_path, mark):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "cells.h5ad", "w", libver="earliest") as file:
        for name in ("obs", "var"):
            file[f"{name}/_index"] = ["a", "b"]
            file[name].attrs.update({"_index": "_index", "column-order": []})
        file.update({"X/data": [1.0, 2.0], "X/indices": [0, 1], "X/indptr": [0, 1, 2]})
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (2, 2)})
    assert onescan.summarize(path).n == 2
    pieces = path.read_bytes().split(mark)
    assert len(pieces) > 1
    for at in range(1, len(pieces)):
        path.write_bytes(mark.join(pieces[:at]) + b"\0\0\0\0" + mark.join(pieces[at:]))
        with pytest.raises(onescan.DataError, match=r"cells\.h5ad is damaged"):
            onescan.summarize(path)


def test_an_empty_delta_commit_is_no_older_version(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for _ in range(2):
        deltalake.write_deltalake(tmp_path, TABLE, mode="append")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    deltalake.write_deltalake(tmp_path, TABLE, mode="append")
    (tmp_path / f"_delta_log/{0:020}.json").write_text("")  # The checkpoint stands for it.
    assert onescan.summarize(tmp_path, "a").n == 18
    (tmp_path / f"_delta_log/{2:020}.json").write_text("")
    with pytest.raises(onescan.DataError, match=r"02\.json is empty"):
        onescan.summarize(tmp_path, "a")


@pytest.mark.parametrize("cut", range(3))
def test_a_sample_of_htseq_that_is_cut_short(tmp_path, cut):
    for at in range(3):
        end = "EGFR\t9\n__no_feature\t5\n__alignment_not_unique\t7\n" * (at != cut)
        (tmp_path / f"s{at}.txt").write_text(f"TP53\t{at}\nMYC\t8\n{end}")
    with pytest.raises(onescan.DataError, match=rf"s{cut}\.txt.* lists 'EGFR'"):
        onescan.summarize(tmp_path)


@pytest.mark.parametrize("people", [60, 61, 62, 63])
def test_a_fam_that_gained_a_line_would_shift_the_people(tmp_path, people):
    pytest.importorskip("pgenlib")
    path, fam = write_bed(tmp_path / "g", calls(people, 120)), tmp_path / "g.fam"
    assert onescan.source(path).estimated_rows() == people
    fam.write_text("0 extra 0 0 0 -9\n" + fam.read_text())
    if people % 4:  # The .bed has room for them, so it may be sound.
        assert "gained a line" in str(onescan.summarize(path, ["rs0", "rs1"]))
        return
    with pytest.raises(onescan.DataError, match=r"g\.fam"):
        onescan.source(path)


@pytest.mark.parametrize("parents_alleles", [1, 2], ids=["backcross", "intercross"])
def test_a_parent_of_a_cross_is_not_taken_for_padding(tmp_path, parents_alleles):
    pytest.importorskip("pgenlib")
    cross = calls(62, 500)
    cross[:] = np.random.default_rng(0).binomial(parents_alleles, 0.5, cross.shape)
    cross.iloc[-1] = 2
    assert onescan.source(write_bed(tmp_path / "g", cross)).estimated_rows() == 62


def test_a_bad_phenotype_is_placed_in_its_own_file(tmp_path):
    pytest.importorskip("pgenlib")
    path = write_bed(tmp_path / "g", calls(), phenotype=[*np.linspace(3, 4, 60), "0.4s"])
    with pytest.raises(onescan.Error, match=r"row 61 of .*g\.fam"):
        onescan.summarize(path, "PHENOTYPE")
