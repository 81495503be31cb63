"""Runs one entry of weft_bench."""

import json
import os
import subprocess
import sys
from typing import Any

SECONDS_PER = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


def weft_run(bench: str, entry: str, threads: int) -> dict[str, Any]:
    report = subprocess.check_output(
        [bench, f"--benchmark_filter=^{entry}(/|$)", "--benchmark_format=json"],
        env=os.environ | {"WEFT_NUM_THREADS": str(threads)},
    )
    runs = [run for run in json.loads(report or "{}").get("benchmarks", []) if not run.get("error_occurred")]
    if not runs:
        sys.exit(f"{entry} did not run")
    return runs[0]


def weft_seconds(bench: str, entry: str, threads: int) -> float:
    run = weft_run(bench, entry, threads)
    return run["real_time"] * SECONDS_PER[run["time_unit"]]
