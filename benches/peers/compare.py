#!/usr/bin/env python3
"""Times Weft's training steps beside PyTorch's, in turns, and holds them to the targets.

    compare.py BENCH [--device cuda] [--mode captured] [NAME ...]

BENCH is a Google Benchmark program with entries named train/WORKLOAD/DEVICE/MODE, one step an
iteration, timed by the wall clock, with the device's queue drained before the clock stops. It prints
nothing else to standard output, and reads its thread count from WEFT_NUM_THREADS.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import entries
import workloads

# Networks of sizes that fit no vector or tile. Only their ratio counts.
UNEVEN = dict(cnn_odd=1.5, cnn_wide=1.5, cnn_narrow=1.5)
# How many times faster than PyTorch's fastest listed mode a step must be.
TARGETS: dict[tuple[str, str], dict[str, float]] = {
    ("cpu", "eager"): dict(tiny=25, mlp=2, cnn=2, resnet20=2, unet=2, gpt=2, lstm=2),
    ("cpu", "captured"): dict(tiny=25, mlp=2.5, cnn=2, resnet20=1.7, unet=1.7, gpt=2.5, lstm=2, **UNEVEN),
    ("cuda", "eager"): dict(tiny=2, mlp=2, cnn=1.5, resnet20=1.5, unet=1.2, gpt=1.5, lstm=0.8, resnet18=0.9, gpt2=0.9),
    ("cuda", "captured"): dict(tiny=1.2, mlp=1.2, cnn=1.1, resnet20=1.1, unet=1.1, gpt=1.2, lstm=1, resnet18=1, gpt2=1),
}
# PyTorch's speed depends on the processor's maker, so this share of the FMA ceiling passes too, but not for `tiny`.
ENOUGH_OF_CEILING = {"eager": 0.7, "captured": 0.65}


def peer_modes(name: str, device: str, mode: str) -> list[str]:
    if (device, mode) != ("cuda", "captured"):
        return ["eager", "nhwc"]  # on a CPU, torch.compile was slower than both on every workload
    return ["compile", "graph"] if name in workloads.GPU_WORKLOADS else ["graph"]


def core_ceiling() -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("fma_peak.cpp"), f"{folder}/fma_peak"
        subprocess.run(["g++", "-O2", "-march=native", source, "-o", program], check=True)
        return 1e9 * float(subprocess.check_output([program]))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--mode", choices=["eager", "captured"], default="eager")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_intermixed_args()
    targets, on_cpu = TARGETS[args.device, args.mode], args.device == "cpu"
    workloads.tune(args.device)
    ceiling, short = core_ceiling() if on_cpu else 0.0, []
    if not on_cpu:
        print(torch.cuda.get_device_name())
    print("workload   threads   weft ms  pytorch ms   ratio  target  of ceiling")
    for name in args.names or targets:
        threads = 1 if name == "tiny" else len(os.sched_getaffinity(0))
        torch.set_num_threads(threads)
        if not on_cpu:
            torch.cuda.empty_cache()  # the benchmark is another process on the same card
        peers = [
            made
            for mode in peer_modes(name, args.device, args.mode)
            if (made := workloads.make_step(name, mode, args.device))
        ]
        rounds = [
            (
                entries.weft_seconds(args.bench, f"train/{name}/{args.device}/{args.mode}", threads),
                min(workloads.median_seconds(step, args.device, 0.5) for step, _ in peers),
            )
            for _ in range(args.rounds)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(peer / weft for weft, peer in rounds)
        share = peers[0][1] / ours / (ceiling * threads) if on_cpu else 0
        if share > 4:  # more than Winograd can save
            sys.exit(f"{name}: {share:.0%} of the ceiling: the benchmark does not do the step")
        if ratio < targets[name] and (name in UNEVEN or name == "tiny" or share < ENOUGH_OF_CEILING[args.mode]):
            short.append(f"{name} {ratio:.2f}x of {targets[name]}x")
        print(
            f"{name:10} {threads:7} {ours * 1e3:9.4f} {theirs * 1e3:11.4f} {ratio:7.2f} {targets[name]:7}",
            f"{share:11.0%}" if on_cpu else "",
            flush=True,
        )
    print("short: " + ", ".join(short) if short else "every target met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
