"""Files as anndata 0.7 wrote them, and as writers in other languages do."""

import numpy as np
import pytest
from scipy import sparse

import onescan

h5py = pytest.importorskip("h5py")

X = np.array([[1.0, 0], [2, 5], [0, 7], [9, 4]])
TEXT = h5py.string_dtype()


def write_07(path, form):
    with h5py.File(path, "w") as file:
        if form == "dense":
            file["X"] = X
        else:
            matrix, group = sparse.coo_array(X).asformat(form), file.create_group("X")
            group.attrs.update({"encoding-type": f"{form}_matrix", "shape": X.shape})
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
        obs, var = file.create_group("obs"), file.create_group("var")
        obs["_index"], var["gene"] = np.array([*"pqrs"], TEXT), np.array(["a", "β"], TEXT)
        obs["__categories/kind"] = np.array(["B", "T"], TEXT)
        obs["kind"], obs["age"] = np.array([0, 1, 1, -1], "i1"), [30, 40, 50, 60]
        obs["kind"].attrs["categories"] = obs["__categories/kind"].ref
        obs.attrs.update({"_index": "_index", "column-order": np.array(["kind", "age"], TEXT)})
        var.attrs.update({"_index": "gene", "column-order": []})


def fix_lengths(path, shape):
    def fixed(texts):
        return np.char.encode(np.array(texts, str), "utf-8")

    with h5py.File(path, "r+") as file:
        for item in (file["X"], file["obs"], file["var"]):
            for name in {"encoding-type", "_index"} & item.attrs.keys():
                item.attrs[name] = fixed(item.attrs[name]).reshape(shape)
        file["obs"].attrs["column-order"] = fixed(["kind", "age"])
        del file["var/gene"]
        file["var/gene"] = fixed(["a", "β"])


@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
@pytest.mark.parametrize("fixed_shape", [None, (), (1,)])
def test_older_and_foreign_layouts(tmp_path, form, fixed_shape):
    write_07(path := tmp_path / "old.h5ad", form)
    if fixed_shape is not None:
        fix_lengths(path, fixed_shape)
    assert onescan.summarize(path).mean.to_dict() == {"a": 3, "β": 4}
    groups = onescan.summarize(path, ["β", "age"], by="kind")
    assert list(groups) == ["B", "T", None]
    assert groups["T"].mean.tolist() == [6, 45]
    assert onescan.pca(path).transform(path).index.tolist() == [*"pqrs"]


def test_other_hdf5_is_named(tmp_path):
    with h5py.File(path := tmp_path / "counts.h5", "w") as file:
        file["counts"] = X
    with pytest.raises(onescan.DataError, match="is an HDF5 file, but not AnnData's"):
        onescan.source(path)
    with h5py.File(path) as file:
        assert onescan.summarize(file["counts"][:]).n == 4
