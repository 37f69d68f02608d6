"""Run the benchmarks: `python -m benchmarks [part | part:table ...]`, by default all of them."""

import importlib
import os
import pkgutil
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import STUDIES, Row

HERE = Path(__file__).parent


def write(name: str, part: str, rows: list[Row]) -> None:
    """Replace this part's rows of results/<name>.csv, and keep those of the other parts."""
    import pandas as pd

    path = HERE / "results" / f"{name}.csv"
    frame = pd.DataFrame([{"part": part, **row} for row in rows])
    if path.exists():
        old = pd.read_csv(path)
        frame = pd.concat([old[old["part"] != part], frame]).sort_values("part", kind="stable")
    frame.to_csv(path, index=False, float_format="%.7g")


def main(chosen: list[str]) -> None:
    # Before NumPy loads: one thread for everyone, and let OpenBLAS choose its own kernels.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    parts = [m.name for m in pkgutil.iter_modules([str(HERE)]) if m.name not in ("__main__", "harness")]
    for choice in chosen or parts:
        part, _, only = choice.partition(":")
        importlib.import_module(f"benchmarks.{part}")
        tables = defaultdict(list)
        for name, study in STUDIES[part]:
            for row in study() if only in ("", name) else ():
                print(
                    name,
                    *(f"{v:.4g}" if isinstance(v, float) else v for v in row.values()),
                    sep=" | ",
                    flush=True,
                )
                tables[name].append(row)
        for name, rows in tables.items():
            write(name, part, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
