#!/usr/bin/env python3
"""Checks the ONNX files that Weft writes, and compares ONNX Runtime's answers with Weft's. See README.md."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import cases
import check

TOLERANCE = 1e-4  # of the largest finite value
TRIES = 6  # to find other extents that a case takes

Sample = tuple[list[torch.Tensor], list[torch.Tensor]]  # inputs, and Weft's outputs


def difference(got: torch.Tensor, want: torch.Tensor) -> str | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype} {list(got.shape)}, want {want.dtype} {list(want.shape)}"
    if not want.is_floating_point():
        return None if torch.equal(got, want) else "differs"
    finite = want[want.isfinite()].abs()
    largest = finite.max().item() if finite.numel() else 0.0
    wrong = ~torch.isclose(got.double(), want.double(), 0, TOLERANCE * largest, equal_nan=True)
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return f"{list(at)} is {got[at].item():.8g}, want {want[at].item():.8g} ({wrong.sum().item()} wrong)"


def fault_of(path: Path, samples: list[Sample]) -> str | None:
    """Runs the full checker, and then each sample with and without the runtime's optimizations."""
    try:
        onnx.checker.check_model(path, full_check=True)
        for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
            session = onnxruntime.InferenceSession(path, options)
            for inputs, outputs in samples:
                feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
                for got, want in zip(session.run(None, feed), outputs, strict=True):
                    if fault := difference(torch.as_tensor(got), want):
                        return f"on {[list(x.shape) for x in inputs]} with {level}: {fault}"
    except Exception as error:  # noqa: BLE001 - the runtime's errors share no base
        return None if "ValidateOpsetForDomain" in str(error) else str(error)  # an opset that it does not know yet
    return None


def numbered(tensors: check.Tensors, stem: str) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    while (key := f"{stem}{len(found)}") in tensors:
        found.append(tensors[key])
    return found


def stored_samples(build: Path, folder: Path) -> Iterator[tuple[str, Path, list[Sample]]]:
    """The files of the tests in tests/onnx."""
    for test in ("onnx_models_test", "onnx_save_test"):
        environment = os.environ | {"WEFT_ONNX_FOLDER": str(folder)}
        subprocess.run([build / "tests" / test, "--gtest_brief=1"], env=environment, check=True)
    for path in sorted(folder.glob("*.onnx")):
        tensors = load_file(path.with_suffix(".safetensors"))
        sizes = sorted({key.split("/")[0] for key in tensors})
        yield path.stem, path, [(numbered(tensors, f"{n}/in"), numbered(tensors, f"{n}/out")) for n in sizes]


def resized(given: check.Tensors, path: Path, may_shrink: bool) -> check.Tensors:
    """Gives each free axis another extent. Elements repeat, so they stay in the op's domain."""
    extents: dict[str, int] = {}
    tensors = dict(given)
    for number, port in enumerate(onnx.load(path).graph.input):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            x = tensors[f"in{number}"]
            if dim.dim_param and (size := x.shape[axis]):
                other = random.choice(
                    [size + random.randint(1, 9), size * 2, random.randint(1, size) if may_shrink else size]
                )
                places = torch.arange(extents.setdefault(dim.dim_param, other)) % size
                tensors[f"in{number}"] = x.index_select(axis, places)
    return tensors


def is_left_to_the_runtime(case: cases.Case, sample: Sample) -> bool:
    """The differences that docs/onnx.md lists: NaN and -inf in a few operators, and statistics that cancel."""
    inputs, outputs = sample
    if case.op in ("erf", "amax") or "max_pool" in case.op:
        return bool(inputs[0].isnan().any() or outputs[0].isneginf().any())
    if case.op == "searchsorted":  # a list that repeats is no longer in order
        return bool((inputs[0].diff() < 0).any())
    return "norm" in case.op.lower() and case.slack > 1


def table_samples(build: Path, folder: Path, seed: str, opset: int) -> Iterator[tuple[str, Path, list[Sample]]]:
    """The ops and layers of cases.py, the layers in eval mode."""
    drawn = {name: case for name, case in cases.draw(seed).items() if not case.refused and "optim" not in name}
    given: dict[str, check.Tensors] = {}
    for name, case in drawn.items():
        given[name] = {key: x for key, x in check.evaluate(case, torch.float32)[0].items() if key != "dout"}
        case.grad = ()
        if case.op[0].isupper():
            case.attrs["training"] = False

    def ask(questions: dict[str, check.Tensors], *flags: str) -> tuple[check.Tensors, dict[str, str]]:
        lines = {name: check.describe(drawn[name]) for name in questions} | {"dtype": "float32"}
        check.save(f"{folder}/in", questions, lines, torch.float32)
        subprocess.run([build / "tests/weft_conformance", *flags, folder / "in", folder / "out"], check=True)
        with safe_open(folder / "out", "pt") as file:
            keys = file.keys()
            return {key: file.get_tensor(key).clone() for key in keys}, file.metadata() or {}

    for name, error in ask(given, "--onnx", str(folder), "--opset", str(opset))[1].items():
        if "needs opset" in error or name.startswith("derivatives") or error.endswith("the op has no ONNX form"):
            del drawn[name], given[name]  # onnx_conformance_test holds these to the manual's list
        else:
            print(f"{name}: {error}")
    samples: dict[str, list[Sample]] = {name: [] for name in drawn}
    exported = {name: each for name, each in given.items() if (folder / f"{name}.onnx").exists()}
    for attempt in range(1 + TRIES):
        # An elementwise case that shrank could be left with only values near 0, which nothing large gives a scale.
        questions = {
            name: resized(each, folder / f"{name}.onnx", not name.startswith("elementwise")) if attempt else each
            for name, each in exported.items()
        }
        answers = ask(questions)[0]
        for name, question in questions.items():
            if f"{name}/out" in answers:
                samples[name].append((numbered(question, "in"), [answers[f"{name}/out"]]))
    for name, case in drawn.items():
        compared = [sample for sample in samples[name] if not is_left_to_the_runtime(case, sample)]
        if samples[name] and not compared:
            print(f"{name} {check.describe(case)}: only the file is checked")
        yield f"{name} {check.describe(case)}", folder / f"{name}.onnx", compared


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--opset", type=int, default=17, help="for the conformance table")
    parser.add_argument("--only", choices=["table", "models"])
    parser.add_argument("build", type=Path, help="the folder in which the tests were built")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    passed = failed = resizable = 0
    with tempfile.TemporaryDirectory() as models, tempfile.TemporaryDirectory() as table:
        files = [] if args.only == "table" else list(stored_samples(args.build, Path(models)))
        files += [] if args.only == "models" else table_samples(args.build, Path(table), args.seed, args.opset)
        for name, path, samples in files:
            fault = fault_of(path, samples)
            if fault:
                print(f"{name}: {fault}")
            failed += fault is not None
            passed += fault is None
            resizable += len({str([x.shape for x in inputs]) for inputs, _ in samples}) > 1
    print(f"{passed} passed, {failed} failed; {resizable} ran at more than one size")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
