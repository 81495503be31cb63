#!/usr/bin/env python3
"""Times single ops beside PyTorch, in turns, forward and backward, on the shapes of sweep_rows.py.

    sweep.py RUNNER [--only PATTERN]

RUNNER is weft_sweep. The pattern is searched for in each row's line, which starts with its family.
"""

import argparse
import dataclasses
import functools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["KMP_BLOCKTIME"] = "10"  # else PyTorch's threads spin for 0.2 s, through Weft's turn
sys.path.insert(0, str(Path(__file__).parents[2] / "tests/conformance"))

import torch

import check
import sweep_rows
import workloads
from drawing import Case

LEAST, MEAN = 0.8, 1.5
HIGHER = {"spectral_loss": 1.2, "solve [10000, 6, 6] [10000, 6]": 3.0}


def pytorch_step(row: Case) -> Callable[[], object]:
    attrs = dict(row.attrs)
    form = torch.channels_last if attrs.pop("channels_last", False) else torch.contiguous_format
    inputs = [x.clone(memory_format=form if x.dim() == 4 else torch.contiguous_format) for x in row.inputs]
    leaves = [inputs[i].requires_grad_() for i in row.grad]
    if row.op[0].isupper():
        function = check.make_module(dataclasses.replace(row, attrs=attrs), inputs[0].dtype)
        attrs, leaves = {}, leaves + list(function.parameters())
        if len(inputs) > 1:
            function = functools.partial(check.padded, function)
    else:
        function = check.function_of(row)

    def forward() -> torch.Tensor:
        out = function(*inputs, **attrs)
        return out[0] if isinstance(out, tuple) else out

    if not leaves:
        return forward
    seed = torch.randn_like(forward())

    def step() -> None:
        """Like Weft's gradients, and unlike those of `autograd.grad`, a `grad` is dense and shares no memory."""
        for leaf in leaves:
            leaf.grad = None
        forward().backward(seed)

    return step


def median_seconds(step: Callable[[], object], budget: float) -> float:
    seconds: list[float] = []
    while sum(seconds) < budget or len(seconds) < 5:
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def write_question(row: Case, path: str) -> None:
    dtype = next((x.dtype for x in row.inputs if x.is_floating_point()), torch.float32)
    given = {f"in{i}": x for i, x in enumerate(row.inputs)}
    if row.op[0].isupper():
        attrs = {key: value for key, value in row.attrs.items() if key != "channels_last"}
        module = check.make_module(dataclasses.replace(row, attrs=attrs), dtype)
        given |= {f"state/{key}": x for key, x in module.state_dict().items()}
    check.save(path, {"row": given}, {"row": check.describe(row), "dtype": str(dtype).removeprefix("torch.")}, dtype)


def label(row: Case) -> str:
    words = [word for word in check.describe(row).split()[1:] if not word.startswith("grad=")]
    doubles = ["double"] * (row.inputs[0].dtype == torch.float64)
    return " ".join([row.op, *(str(list(x.shape)) for x in row.inputs), *words, *doubles])


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runner")
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", default="0", help="0 keeps the listed shapes, and any other varies them")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05, help="for each side of a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    workloads.tune("cpu")
    torch.set_num_threads(args.threads)
    environment = os.environ | {"WEFT_NUM_THREADS": str(args.threads)}
    ratios, short = [], []
    print("  weft ms  pytorch ms   ratio  row")
    with tempfile.TemporaryDirectory() as folder:
        command = [args.runner, "--time", str(args.seconds), f"{folder}/in", f"{folder}/out"]
        for family, row in sweep_rows.draw(args.seed):
            if not re.search(args.only, line := f"{family}: {label(row)}"):
                continue
            write_question(row, f"{folder}/in")
            step, rounds = pytorch_step(row), []
            for _ in range(args.rounds):
                time.sleep(0.03)
                printed = subprocess.check_output(command, env=environment)
                if not printed:
                    sys.exit(f"{line}: {Path(folder, 'out').read_bytes()[8:].decode()}")
                rounds.append((float(printed), median_seconds(step, args.seconds)))
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median(peer / weft for weft, peer in rounds)
            print(f"{ours * 1e3:9.3f} {theirs * 1e3:11.3f} {ratio:7.2f}  {line}", flush=True)
            if family != "large_decompositions":
                ratios.append(ratio)
                short += [line] * (ratio < HIGHER.get(row.op, HIGHER.get(label(row), LEAST)))
    mean = statistics.geometric_mean(ratios or [MEAN])
    print(f"{len(ratios)} rows, geometric mean {mean:.2f}x, {len(short)} short of their target", *short, sep="\n")
    return bool(short) or mean < MEAN


if __name__ == "__main__":
    sys.exit(main())
