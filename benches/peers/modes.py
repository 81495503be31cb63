#!/usr/bin/env python3
"""Times each training step plain, under capture and under capture_unchanging, in turns. It needs no PyTorch.

    modes.py BENCH [--before OLDER_BENCH] [NAME ...]

Each figure is the median over the rounds of a ratio within one round. The exit status says whether capture keeps to
its targets and, with --before, whether the plain steps are about as fast as those of another build.
"""

import argparse
import os
import statistics
import sys

from entries import weft_seconds

WORKLOADS = ["tiny", "mlp", "cnn", "resnet20", "unet", "gpt", "lstm"]
MOST_OVER_PLAIN = 1.03
MOST_OVER_BEFORE = 1.05
# How much of the time that capture_unchanging saves capture must save too.
LEAST_OF_GAIN = {"cnn": 0.8, "unet": 0.8}


def time_rounds(sides: list[tuple[str, str]], name: str, rounds: int) -> list[list[float]]:
    """Each side's seconds in each round. The order turns, so that no side always follows the same one."""
    threads = 1 if name == "tiny" else len(os.sched_getaffinity(0))
    seconds: list[list[float]] = [[] for _ in sides]
    for turn in range(rounds):
        for place in range(len(sides)):
            side = (turn + place) % len(sides)
            bench, mode = sides[side]
            seconds[side].append(weft_seconds(bench, f"train/{name}/cpu/{mode}", threads))
    return seconds


def ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--before")
    parser.add_argument("--rounds", type=int, default=12)
    args = parser.parse_intermixed_args()
    sides = [(args.bench, mode) for mode in ("eager", "checked", "captured")]
    if args.before:
        sides.append((args.before, "eager"))
    short = []
    print("workload    plain ms  capture  unchanging" + ("  plain / before" if args.before else ""))
    for name in args.names or WORKLOADS:
        plain, checked, unchanging, *before = time_rounds(sides, name, args.rounds)
        by_capture, by_unchanging = ratio(checked, plain), ratio(unchanging, plain)
        change = [ratio(plain, each) for each in before]
        if by_capture > MOST_OVER_PLAIN:
            short.append(f"{name} is slower under capture")
        if name in LEAST_OF_GAIN and 1 - by_capture < LEAST_OF_GAIN[name] * (1 - by_unchanging):
            short.append(f"{name} gains too little under capture")
        if any(each > MOST_OVER_BEFORE for each in change):
            short.append(f"{name} is slower than before")
        print(
            f"{name:10} {statistics.median(plain) * 1e3:9.4f} {by_capture:8.3f} {by_unchanging:11.3f}",
            *(f"{each:15.3f}" for each in change),
            flush=True,
        )
    print("short: " + ", ".join(short) if short else "every target met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
