"""PCA of a Parquet file, start to finish, against scikit-learn's PCA and IncrementalPCA."""

import importlib.util
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import in_new_process, is_quick, print_table

COLUMNS = 64
COMPONENTS = 5
GROUP_ROWS = 100_000

# Each runs in a new process, and its time includes its imports.
ONESCAN = """
import onescan
variances = onescan.pca(path, components=components).variances
"""
PEERS = {
    "scikit-learn PCA, with its load": """
import pandas as pd
from sklearn.decomposition import PCA
variances = PCA(components).fit(pd.read_parquet(path)).explained_variance_
""",
    "scikit-learn IncrementalPCA": """
import pyarrow.parquet as pq
from sklearn.decomposition import IncrementalPCA
model = IncrementalPCA(components)
for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(10_000):
    model.partial_fit(batch.to_tensor().to_numpy())
variances = model.explained_variance_
""",
}


def write_table(path: Path, groups: int) -> None:
    random = np.random.default_rng(0)
    mixing = random.normal(size=(COLUMNS, COLUMNS))
    schema = pa.schema([(f"x{column}", pa.float64()) for column in range(COLUMNS)])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(groups):
            values = mixing @ random.normal(size=(COLUMNS, GROUP_ROWS))
            writer.write_table(pa.table(list(values), schema))


def run(code: str, path: Path, repeats: int) -> dict:
    """The quickest run's seconds, peak memory and variances."""
    script = f"path, components = {str(path)!r}, {COMPONENTS}\n{code}"
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = in_new_process(f"{script}\nresult['variances'] = variances.tolist()")
        runs.append({**result, "seconds": time.perf_counter() - start})
    return min(runs, key=lambda result: result["seconds"])


def row(name: str, result: dict, ours: dict) -> list[str]:
    difference = np.abs(np.divide(result["variances"], ours["variances"]) - 1).max()
    ratio = result["seconds"] / ours["seconds"]
    figures = f"{result['seconds']:.1f}", f"{ratio:.1f}", f"{result['peak_mb']:,.0f}"
    return [name, *figures, f"{difference:.0e}"]


def main() -> None:
    groups, repeats = (1, 1) if is_quick(__doc__) else (78, 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.parquet"
        write_table(path, groups)
        size = path.stat().st_size / 1e9
        ours = run(ONESCAN, path, repeats)
        rows = [row("onescan", ours, ours)]
        for name, code in PEERS.items():
            if importlib.util.find_spec("sklearn"):
                rows.append(row(name, run(code, path, repeats), ours))
            else:
                rows.append([name, "not run", "", "", ""])
    print_table(
        f"PCA of {groups * GROUP_ROWS:,} rows and {COLUMNS} columns in Parquet ({size:.1f} GB)",
        ["Program", "Seconds", "Times onescan's", "Peak MB", "Variances differ by"],
        rows,
    )


if __name__ == "__main__":
    main()
