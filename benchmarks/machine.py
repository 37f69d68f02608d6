"""What the timings were taken on."""

import os
import platform
from importlib.metadata import version

from cpuinfo import get_cpu_info

from benchmarks.harness import table

PACKAGES = ("numpy", "scipy", "networkx", "numkong", "torch", "torch-hd")


@table("machine")
def machine():
    cpu = get_cpu_info()
    yield {
        "processor": cpu["brand_raw"] + (" with AVX-512" if "avx512f" in cpu["flags"] else ""),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "software": ", ".join(
            [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES)]
        ),
    }
