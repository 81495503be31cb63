#!/usr/bin/env python3
"""Times single convolutions, forward and backward, beside PyTorch's faster memory format.

    convolution.py BENCH [NAME ...]

BENCH is weft_bench. Its entries convolution/NAME report their own shapes, so the two sides cannot disagree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F

import entries
import workloads

TARGET = 0.8


def shapes(bench: str) -> dict[str, list[int]]:
    """Maps each entry's name to its shape."""
    report = subprocess.check_output(
        [bench, "--benchmark_filter=^convolution/", "--benchmark_format=json", "--benchmark_min_time=0.001"]
    )
    return {run["name"].split("/")[1]: json.loads(run["label"]) for run in json.loads(report)["benchmarks"]}


def make_step(shape: list[int], memory_format: torch.memory_format) -> Callable[[], None]:
    """One forward pass, and the gradients for the input, the weight and the bias."""
    batch, inputs, outputs, extent, kernel, stride, groups = shape
    x = torch.randn(batch, inputs, extent, extent).contiguous(memory_format=memory_format)
    weight = torch.randn(outputs, inputs // groups, kernel, kernel).contiguous(memory_format=memory_format)
    leaves = [tensor.requires_grad_() for tensor in (x, weight, torch.randn(outputs))]

    def forward() -> torch.Tensor:
        return F.conv2d(*leaves, stride=stride, padding=kernel // 2, groups=groups)

    gradient = torch.randn_like(forward())

    def step() -> None:
        torch.autograd.grad(forward(), leaves, gradient)

    return step


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each side of a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_intermixed_args()
    os.environ["BENCHMARK_MIN_TIME"] = str(args.seconds)
    workloads.tune("cpu")
    torch.set_num_threads(args.threads)
    known, short = shapes(args.bench), []
    print("convolution             weft ms  pytorch ms   ratio")
    for name in args.names or known:
        steps = [make_step(known[name], form) for form in (torch.contiguous_format, torch.channels_last)]
        rounds = [
            (
                entries.weft_seconds(args.bench, f"convolution/{name}", args.threads),
                min(workloads.median_seconds(step, "cpu", args.seconds) for step in steps),
            )
            for _ in range(args.rounds)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(peer / weft for weft, peer in rounds)
        if ratio < TARGET:
            short.append(f"{name} {ratio:.2f}x")
        print(f"{name:21} {ours * 1e3:9.3f} {theirs * 1e3:11.3f} {ratio:7.2f}", flush=True)
    print(f"short of {TARGET}x: " + ", ".join(short) if short else "every target met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
