#!/usr/bin/env python3
"""Times inference on one input beside PyTorch's fastest form, in turns. Weft must be no slower.

    latency.py BENCH [NAME ...]

BENCH is weft_bench, whose entries latency/NAME/MODE report the median and the 99.9th percentile of single calls.
The published models need timm and transformers, and get random weights on both sides.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch

import entries
import workloads

Call = Callable[[], object]
PROMPT_LENGTH = 32


def tiny() -> list[Call]:
    model, x = workloads.mlp(16, 64, 64, 4).eval(), torch.randn(1, 16)
    return [lambda: model(x)]


def on_image(make_model: Callable[[], torch.nn.Module], channels: int, side: int) -> list[Call]:
    def in_format(form: torch.memory_format) -> Call:
        model = make_model().eval().to(memory_format=form)
        image = torch.randn(1, channels, side, side).to(memory_format=form)
        return lambda: model(image)

    return [in_format(torch.contiguous_format), in_format(torch.channels_last)]


def lstm_step() -> list[Call]:
    cell, x, state = torch.nn.LSTMCell(32, 128), torch.randn(1, 32), (torch.randn(1, 128), torch.randn(1, 128))
    return [lambda: cell(x, state)]


def resnet18() -> list[Call]:
    import timm

    return on_image(lambda: timm.create_model("resnet18"), 3, 224)


def gpt2(past: int, length: int) -> list[Call]:
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    ids = torch.randint(model.config.vocab_size, (1, past + length))
    if past == 0:
        return [lambda: model(ids, logits_to_keep=1)]
    cache = model(ids[:, :past]).past_key_values

    def call() -> None:
        model(ids[:, past:], past_key_values=cache)
        cache.crop(-length)

    return [call]


# Each name's forms in PyTorch, and its threads, where 0 is all.
PEERS: dict[str, tuple[Callable[[], list[Call]], int]] = {
    "tiny": (tiny, 1),
    "cnn": (lambda: on_image(workloads.cnn, 1, 28), 1),
    "lstm_step": (lstm_step, 1),
    "resnet18": (resnet18, 0),
    "gpt2_prompt": (lambda: gpt2(0, PROMPT_LENGTH), 0),
    "gpt2_token": (lambda: gpt2(PROMPT_LENGTH, 1), 0),
}


def percentiles(call: Call, budget: float) -> tuple[float, float]:
    """The median and the 99.9th percentile, in seconds."""
    call(), call()
    seconds: list[float] = []
    end = time.perf_counter() + budget
    while (start := time.perf_counter()) < end:
        call()
        seconds.append(time.perf_counter() - start)
    seconds.sort()
    return seconds[len(seconds) // 2], seconds[len(seconds) * 999 // 1000]


@torch.inference_mode()
def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each side of a round")
    args = parser.parse_intermixed_args()
    os.environ["BENCHMARK_MIN_TIME"] = str(args.seconds)
    workloads.tune("cpu")
    listing = subprocess.check_output([args.bench, "--benchmark_list_tests", "--benchmark_filter=^latency/"], text=True)
    listed = [line.split("/")[1:3] for line in listing.split()]
    short = []
    print("                        weft, microseconds  pytorch, microseconds")
    print("name         mode          median    99.9%      median    99.9%   ratio")
    for name in args.names or PEERS:
        make_calls, threads = PEERS[name]
        threads = threads or len(os.sched_getaffinity(0))
        torch.set_num_threads(threads)
        calls, modes = make_calls(), [mode for own, mode in listed if own == name]
        ours: dict[str, list[tuple[float, float]]] = {mode: [] for mode in modes}
        theirs = []
        for _ in range(args.rounds):
            for mode in modes:
                run = entries.weft_run(args.bench, f"latency/{name}/{mode}", threads)
                ours[mode].append((run["median"], run["tail"]))
            theirs.append(min(percentiles(call, args.seconds) for call in calls))
        for mode, rounds in ours.items():
            ratio = statistics.median(peer[0] / own[0] for own, peer in zip(rounds, theirs, strict=True))
            a, b, c, d = (
                1e6 * statistics.median(each) for side in (rounds, theirs) for each in zip(*side, strict=True)
            )
            print(f"{name:12} {mode:10} {a:9.1f} {b:8.1f} {c:11.1f} {d:8.1f} {ratio:7.2f}", flush=True)
            if ratio < 1:
                short.append(f"{name}/{mode} {ratio:.2f}x")
    print("slower than PyTorch: " + ", ".join(short) if short else "every target met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
