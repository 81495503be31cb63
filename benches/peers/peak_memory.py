#!/usr/bin/env python3
"""Compares how far training raises the peak resident memory of a fresh process, in Weft and in PyTorch.

The rise is over the peak just before the model is built. It needs Linux. The exit status is 1 if Weft's is
larger than that of PyTorch's leanest mode.
"""

import argparse
import multiprocessing
import os
import re
import sys
from pathlib import Path

import torch

import entries
import workloads

STEPS = 10


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def pytorch_rise(name: str, channels_last: bool, threads: int) -> int:
    """Unlike `workloads.make_step`, it counts no FLOPs and leaves malloc alone: either would add to the rise."""
    torch.set_num_threads(threads)
    torch.optim.AdamW([torch.zeros(1)])  # the first optimizer imports much of PyTorch
    before = peak_bytes()
    model, x, y, loss_fn = workloads.WORKLOADS[name]()
    if channels_last and x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for _ in range(STEPS):
        loss_fn(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()
    return peak_bytes() - before


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench")
    parser.add_argument("name", nargs="?", default="resnet20", choices=list(workloads.WORKLOADS))
    args = parser.parse_args()
    threads = len(os.sched_getaffinity(0))
    ours = entries.weft_run(args.bench, f"train/{args.name}/cpu/eager", threads)["peak_rise_bytes"]
    print(f"weft           {ours / 2**20:7.1f} MiB")
    theirs = []
    for mode in ("eager", "nhwc"):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            theirs.append(fresh.apply(pytorch_rise, (args.name, mode == "nhwc", threads)))
        print(f"pytorch {mode:6} {theirs[-1] / 2**20:7.1f} MiB")
    return bool(ours > min(theirs))


if __name__ == "__main__":
    sys.exit(main())
