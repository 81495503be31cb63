#!/usr/bin/env python3
"""Quantizes random networks with ONNX Runtime's tools and with Weft's, and runs each file on both. See README.md."""

import argparse
import logging
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from random import choice, randint
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from safetensors.numpy import load_file, save_file
from torch import nn

# Where two runtimes round a value in two ways, it differs by a whole step, and later layers pass that on.
TOLERANCE = 0.02  # of the norm of the result


def network() -> tuple[nn.Module, list[int]]:
    """A few convolutions, some with a path around them, and then linear layers. Also the shape of an input."""
    rank, channels = choice([1, 2, 2]), randint(1, 20)
    shape = [channels, *(randint(12, 30) for _ in range(rank))]
    layers = nn.ModuleList()
    for _ in range(randint(0, 3)):
        groups = choice([1, 1, channels])
        outputs, size = groups * choice([1, 1, 2]) if groups > 1 else choice([channels, randint(1, 70)]), randint(1, 5)
        dilation = choice([1, 1, 2])
        convolution = getattr(nn, f"Conv{rank}d")(
            channels, outputs, size, choice([1, 1, 2]), size // 2 * dilation, dilation, groups, choice([True, False])
        )
        pool = getattr(nn, f"{choice(['Max', 'Avg'])}Pool{rank}d")(3, choice([1, 2]), 1)
        activation = choice([nn.ReLU(), nn.ReLU6(), nn.Identity(), nn.Sigmoid(), nn.LeakyReLU(0.1)])
        layers.append(nn.Sequential(convolution, activation, choice([pool, nn.Identity()])))
        channels = outputs
    hidden, averages = randint(4, 100), choice([True, False]) and len(layers) > 0

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layers = layers
            self.head = nn.Sequential(nn.LazyLinear(hidden), nn.Tanh(), nn.Linear(hidden, randint(8, 40)))

        def forward(self, x: torch.Tensor) -> Any:
            for layer in self.layers:
                y = layer(x)
                x = x + y if x.shape == y.shape else y
            return self.head(getattr(nn, f"AdaptiveAvgPool{rank}d")(1)(x).flatten(1) if averages else x)

    return Network().eval(), shape


class Samples:
    def __init__(self, samples: Any) -> None:
        self.left = iter(samples)

    def get_next(self) -> Any:
        return next(({"x": x[None]} for x in self.left), None)


def quantize(program: Path, folder: Path, samples: Any) -> str:
    """Writes `small` from `plain`, and says how."""
    form, per_channel = choice(["weft", "dynamic", "QDQ", "QOperator"]), choice([True, False])
    inputs, weights = choice([("QUInt8", "QUInt8"), ("QUInt8", "QInt8"), ("QInt8", "QInt8")])
    paths, options = (folder / "plain.onnx", folder / "small.onnx"), {"weight_type": QuantType[weights]}
    if form == "weft":
        save_file({"x": samples}, folder / "samples")
        flags = choice([[], ["--float-head"], ["--reduce-range"]])
        subprocess.check_output([program, "quantize", paths[0], folder / "samples", paths[1], *flags])
        return f"weft {flags}"
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, per_channel=per_channel, **options)
    else:
        options |= {"activation_type": QuantType[inputs], "quant_format": QuantFormat[form]}
        quantization.quantize_static(*paths, Samples(samples), per_channel=per_channel, **options)
    return f"{form} {inputs} {weights} per_channel={per_channel}"


def outcome(program: Path, folder: Path) -> str:
    model, shape = network()
    samples, x = torch.randn(16, *shape), torch.randn(randint(2, 5), *shape)
    model(x)
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(model, (x,), folder / "plain.onnx", dynamo=False, opset_version=choice([13, 17, 20]), **names)
    how = quantize(program, folder, samples.numpy())
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or its sums saturate without VNNI
    try:
        (want,) = onnxruntime.InferenceSession(folder / "small.onnx", options).run(None, {"x": x.numpy()})
    except Exception as error:  # noqa: BLE001 - the runtime's errors share no base
        return f"wrong: {how}: {error}" if how.startswith("weft") else "left out"
    save_file({"x": x.numpy()}, folder / "in")
    command = [str(program), "run", "small.onnx", "in", "out"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        return f"{'refused' if ran.returncode == 1 else 'wrong'}: {how}: {ran.stderr.strip()}"
    distance = np.linalg.norm(load_file(folder / "out")["y"] - want) / np.linalg.norm(want)
    return "passed" if distance <= TOLERANCE else f"wrong: {how}: off by {distance:.3f} for {shape} and {model}"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("program", type=Path, help="the program weft")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.count):
            result = outcome(args.program.resolve(), Path(folder))
            counts[result.split(":")[0]] += 1
            if ":" in result:
                print(result)
    print(dict(counts))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())
