#!/usr/bin/env python3
"""Runs the conformance cases through a runner and compares with PyTorch in float64. See README.md."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import save_file

import cases
from references import REFERENCES, padded

Tensors = dict[str, torch.Tensor]

TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-7}

# Calls whose tensors are not simply the leading arguments.
SPECIAL: dict[str, Callable[..., Any]] = REFERENCES | {
    "cat": lambda *xs, dim: torch.cat(xs, dim),
    "stack": lambda *xs, dim: torch.stack(xs, dim),
    "expand": lambda x, size: x.expand(size),
    "repeat": lambda x, repeats: x.repeat(repeats),
    "slice": torch.ops.aten.slice,
    "gather": lambda x, index, dim: torch.gather(x, dim, index),
    "index_select": lambda x, index, dim: torch.index_select(x, dim, index),
    "scatter_add": lambda x, index, source, dim: torch.scatter_add(x, dim, index, source),
    "layer_norm": lambda x, *affine, normalized_shape, **kw: F.layer_norm(x, normalized_shape, *affine, **kw),
    "rms_norm": lambda x, weight, normalized_shape, **kw: F.rms_norm(x, normalized_shape, weight, **kw),
    "group_norm": lambda x, *affine, num_groups: F.group_norm(x, num_groups, *affine),
}


def run_optimizer(op: str, start: torch.Tensor, gradients: torch.Tensor, **attrs: Any) -> torch.Tensor:
    parameter = start.clone().requires_grad_()
    optimizer = getattr(torch.optim, op)([parameter], **attrs)
    for gradient in gradients:
        parameter.grad = gradient
        with patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):  # Weft's Muon keeps the parameter's type
            optimizer.step()
    return parameter.detach()


def run_schedule(op: str, lr: float, steps: int, **attrs: Any) -> torch.Tensor:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr)
    schedule, rates = getattr(torch.optim.lr_scheduler, op)(optimizer, **attrs), []
    for _ in range(steps):
        rates.append(optimizer.param_groups[0]["lr"])
        schedule.step()
    return torch.tensor(rates, dtype=torch.float64)


def make_module(case: cases.Case, dtype: torch.dtype) -> torch.nn.Module:
    attrs = dict(case.attrs)
    training = attrs.pop("training", True)
    module = getattr(torch.nn, case.op)(**attrs).train(training)
    for key, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_(torch.rand(value.shape) + (0.5 if "running_var" in key else -0.5))
    return module.to(dtype)


def function_of(case: cases.Case) -> Callable[..., Any]:
    return SPECIAL.get(case.op) or getattr(F, case.op, None) or getattr(torch, case.op)


def evaluate(case: cases.Case, dtype: torch.dtype) -> tuple[Tensors, Tensors | None]:
    """Returns (what the runner is given, what it must answer), both in `dtype`."""
    torch.manual_seed(0)
    inputs = [x.to(dtype, copy=True) if x.is_floating_point() else x for x in case.inputs]
    given = {f"in{i}": x.clone() for i, x in enumerate(inputs)}
    wanted: Tensors = {}
    leaves, module = {f"grad{i}": inputs[i].requires_grad_() for i in case.grad}, None
    if case.op[0].isupper() and hasattr(torch.nn, case.op):
        module = make_module(case, dtype)
        given |= {f"state/{key}": x.clone() for key, x in module.state_dict().items()}
        leaves |= {f"grad/{key}": x for key, x in module.named_parameters()}
    if case.refused:
        return given, None
    if module is not None:
        has_lengths = isinstance(module, torch.nn.RNNBase) and len(inputs) > 1 and not inputs[1].is_floating_point()
        out = padded(module, *inputs) if has_lengths else module(*inputs)
        wanted |= {f"state/{key}": x for key, x in module.named_buffers()}
    elif case.op.endswith("LR"):
        out = run_schedule(case.op, **case.attrs).to(dtype)
    elif case.op[0].isupper() and case.op not in SPECIAL:
        out = run_optimizer(case.op, *inputs, **case.attrs)
    else:
        out = function_of(case)(*inputs, **case.attrs)
    wanted["out"] = out = out[0] if isinstance(out, tuple) else out
    if leaves and out.is_floating_point():
        given["dout"] = torch.randn(out.shape).to(dtype)
        gradients = torch.autograd.grad(out, list(leaves.values()), given["dout"])
        wanted |= dict(zip(leaves, gradients, strict=True))
    return given, {key: x.detach() for key, x in wanted.items()}


def describe(case: cases.Case) -> str:
    def text(value: object) -> str:
        if isinstance(value, (tuple, list)):
            return ",".join(map(text, value))
        return str(int(value) if isinstance(value, bool) else value)

    attrs = case.attrs | ({"grad": case.grad} if case.grad and not case.refused else {})
    return " ".join([case.op, *(f"{key}={text(value)}" for key, value in attrs.items())])


def difference(got: torch.Tensor | None, want: torch.Tensor, dtype: torch.dtype, slack: float) -> str | None:
    """Says how `got` departs from `want`, or returns None."""
    if got is None:
        return "is missing"
    want_dtype = dtype if want.is_floating_point() else want.dtype
    if (got.shape, got.dtype) != (want.shape, want_dtype):
        return f"is {got.dtype} {list(got.shape)}, want {want_dtype} {list(want.shape)}"
    if not want.is_floating_point():
        return None if torch.equal(got, want) else "differs"
    got, want, finite = got.double(), want.double(), want[want.isfinite()].abs()
    scale = finite.clamp(max=1e3).mean().item() if finite.numel() else 0.0
    tolerance = TOLERANCE[dtype] * slack
    if dtype == torch.float32:  # nan_to_num answers with the type's own extremes
        want = torch.where(want.isfinite(), want.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max), want)
    wrong = ~torch.isclose(got, want, tolerance, tolerance * max(scale, 0.01), equal_nan=True)
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return f"{list(at)} is {got[at].item():.8g}, want {want[at].item():.8g} ({wrong.sum().item()} wrong)"


def save(path: str, tensors_by_case: dict[str, Tensors], metadata: dict[str, str], dtype: torch.dtype) -> None:
    save_file(
        {
            f"{name}/{key}": (x.to(dtype) if x.is_floating_point() else x).contiguous().clone()
            for name, tensors in tensors_by_case.items()
            for key, x in tensors.items()
        },
        path,
        metadata,
    )


def check(drawn: dict[str, cases.Case], runner: list[str], dtype: torch.dtype = torch.float32) -> int:
    """Prints each failing case, and returns how many there are."""
    solved = {name: evaluate(case, torch.float64) for name, case in drawn.items()}
    with tempfile.TemporaryDirectory() as folder:
        questions, answers = f"{folder}/in.safetensors", f"{folder}/out.safetensors"
        save(
            questions,
            {name: given for name, (given, _) in solved.items()},
            {name: describe(case) for name, case in drawn.items()} | {"dtype": str(dtype).removeprefix("torch.")},
            dtype,
        )
        subprocess.run([*runner, questions, answers], check=True)
        with safe_open(answers, "pt") as file:
            errors, keys = file.metadata() or {}, file.keys()
            got = {key: file.get_tensor(key).clone() for key in keys}
    failed = 0
    for name, (_, wanted) in solved.items():
        case, error = drawn[name], errors.get(name)
        if wanted is None:
            faults = [] if error and not error.startswith("unsupported") else [error or "was not refused"]
        elif error:
            faults = [error]
        else:
            faults = [
                f"{key} {fault}"
                for key, want in wanted.items()
                if (fault := difference(got.get(f"{name}/{key}"), want, dtype, case.slack))
            ]
        if faults:
            failed += 1
            print(f"{name}: {describe(case)} on {[list(x.shape) for x in case.inputs]}: {faults[0]}")
    print(f"{len(drawn) - failed} passed, {failed} failed")
    return failed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--groups", help="comma-separated; all by default")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("runner", nargs=argparse.REMAINDER, help="the runner and its flags")
    args = parser.parse_args()
    groups = [getattr(cases, name) for name in args.groups.split(",")] if args.groups else cases.GROUPS
    return check(cases.draw(args.seed, groups), args.runner, getattr(torch, args.dtype)) > 0


warnings.filterwarnings("ignore")
if __name__ == "__main__":
    sys.exit(main())
