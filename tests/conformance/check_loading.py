#!/usr/bin/env python3
"""Draws ONNX nodes with random options, and compares `weft run` with ONNX Runtime. See README.md."""

import argparse
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import choice, randint
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

# The operator, its opset, its inputs (None leaves one out), its attributes, and the number of its outputs.
Node = tuple[str, int, list[Any], dict[str, Any], int]


def reals(*shape: int) -> Any:
    return np.asarray(np.random.randn(*shape), np.float32)


def wholes(values: Any) -> Any:
    return np.asarray(values, np.int64)


def several(count: int, least: int, most: int) -> list[int]:
    return [randint(least, most) for _ in range(count)]


def maybe(value: Any) -> Any:
    return choice([value, None])


def window(rank: int) -> dict[str, Any]:
    kernel = several(rank, 1, 4)
    padding = choice(
        [{"pads": [randint(0, k - 1) for k in kernel * 2]}] * 2
        + [{"auto_pad": choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}]
    )
    dilations = maybe(several(rank, 1, 2)) if "pads" in padding else None
    # ONNX Runtime departs from the standard where SAME would need negative padding.
    strides = [randint(1, 3 if "pads" in padding else size) for size in kernel]
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations} | padding


def convolution() -> Node:
    rank, groups = randint(1, 3), randint(1, 3)
    options: dict[str, Any] = window(rank) | {"group": groups}
    op = choice(["Conv", "ConvTranspose"])
    if op == "ConvTranspose":
        options["output_padding"] = maybe([randint(0, stride - 1) for stride in options["strides"]])
    inputs = [reals(2, 2 * groups, *several(rank, 7, 10)), reals(2 * groups, 2, *options["kernel_shape"])]
    return op, choice([7, 11, 22]), [*inputs, maybe(reals(2 * groups))], options, 1


def pooling() -> Node:
    rank, op = randint(1, 3), choice(["MaxPool", "AveragePool", "LpPool"])
    options = window(rank)
    options["ceil_mode"] = randint(0, 1) if "pads" in options else 0
    if op == "AveragePool" and len(set(options.get("pads", []))) == 1:  # ONNX Runtime miscounts unequal ones
        options["count_include_pad"] = randint(0, 1)
    return op, choice([19, 22]), [reals(2, 2, *several(rank, 7, 10))], options, randint(1, 2) if op == "MaxPool" else 1


def resize() -> Node:
    x, mode = reals(1, 2, *several(2, 2, 9)), choice(["nearest", "linear", "cubic"])
    scales = np.float32([1, 1, choice([0.5, 1, 1.5, 2, 3]), choice([0.75, 2, 2.5])])
    if mode != "cubic" and randint(0, 3) == 0:
        return choice([("Upsample", 9), ("Resize", 10)]) + ([x, scales], {"mode": mode}, 1)
    options = {
        "mode": mode,
        "coordinate_transformation_mode": choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        "nearest_mode": choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    sizes = [None, wholes([1, 2, *several(2, 1, 16)])]  # whose ties ONNX Runtime rounds by chance
    return "Resize", 18, [x, None, *([scales] if mode == "nearest" else choice([[scales], sizes]))], options, 1


def reduction() -> Node:
    op = "Reduce" + choice(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
    x = reals(*several(3, 1 if op == "ReduceMean" else choice([0, 1, 1, 1]), 4))
    axes = maybe(random.sample(range(3), randint(1, 3)))
    if x.size > 0 and op != "ReduceLogSumExp" and randint(0, 2) == 0:
        x = (x * 3).astype(np.int32)
    if randint(0, 1):
        return op, 11, [x], {"axes": axes, "keepdims": maybe(0)}, 1
    return op, 18, [x, axes and wholes(axes)], {"keepdims": maybe(0)}, 1


def along_axis() -> Node:
    x, axis = reals(*several(3, 3, 5)), randint(-3, 2)
    tied, extent = x.round(), x.shape[axis]
    index = wholes(np.random.randint(-extent, extent, (2, 2, 2)))
    nodes: list[Node] = [
        (choice(["Softmax", "LogSoftmax", "Hardmax"]), choice([11, 13]), [x], {"axis": maybe(axis)}, 1),
        (choice(["ArgMax", "ArgMin"]), 13, [tied], {"axis": axis, "select_last_index": maybe(1)}, 1),
        ("TopK", 11, [tied, wholes([randint(1, extent)])], {"axis": axis, "largest": maybe(0)}, 2),
        ("CumSum", 14, [x, wholes(axis)], {"exclusive": maybe(1), "reverse": maybe(1)}, 1),
        (choice(["Gather", "GatherElements"]), 13, [x, index], {"axis": axis}, 1),
        (
            "ScatterElements",
            18,
            [x, index, reals(2, 2, 2)],
            {"axis": axis, "reduction": choice(["none", "add", "mul", "max"])},
            1,
        ),
        ("Slice", 13, [x, *map(wholes, [[randint(-6, 6)], [randint(-6, 6)], [axis], [choice([-2, -1, 1, 3])]])], {}, 1),
        ("Pad", 19, [x, wholes(several(6, 0, 1))], {"mode": choice(["constant", "reflect", "edge", "wrap"])}, 1),
        ("LayerNormalization", 17, [x, reals(*x.shape[axis:]), maybe(reals(*x.shape[axis:]))], {"axis": axis}, 1),
    ]
    return choice(nodes)


def arithmetic() -> Node:
    op = choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "Equal", "Pow"])
    kind = choice([np.float32, np.float64, np.float16, np.int32, np.int64, np.int8, np.uint8])
    a, b = (np.asarray(reals(*choice([(), (1,), (3,), (2, 1), (1, 2, 3)])) * 20).astype(kind) for _ in range(2))
    b = np.asarray(np.abs(b) % 3 // 1 if op == "Pow" else np.where(b == 0, 1, b), kind)
    return op, 14, [a, b], {"fmod": choice([1, int(a.dtype.kind == "f")]) if op == "Mod" else None}, 1


def recurrence() -> Node:
    op, gates = choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = choice(["forward", "reverse", "bidirectional"])
    ways = 2 if direction == "bidirectional" else 1
    inputs = [reals(4, 3, 2), reals(ways, gates * 5, 2), reals(ways, gates * 5, 5) / 2, maybe(reals(ways, gates * 10))]
    inputs += [maybe(np.int32(several(3, 1, 4))), maybe(reals(ways, 3, 5))]
    inputs += [maybe(reals(ways, 3, 5)), maybe(reals(ways, 15))] if op == "LSTM" else []
    options = {"hidden_size": 5, "direction": direction, "linear_before_reset": maybe(1) if op == "GRU" else None}
    return op, choice([7, 14]), inputs, options | {"clip": choice([None, None, 0.7])}, 3 if op == "LSTM" else 2


FAMILIES: list[Callable[[], Node]] = [
    convolution,
    pooling,
    resize,
    reduction,
    along_axis,
    along_axis,
    arithmetic,
    recurrence,
]


def outcome(program: Path, folder: Path, node: Node) -> str:
    """The first input is the model's, and each other is that or a constant."""
    op, opset, inputs, options, count = node
    while inputs[-1] is None:
        inputs.pop()
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    fed = {name: x for name, x in zip(names, inputs, strict=True) if name and (name == "x0" or randint(0, 1))}
    stored = [
        numpy_helper.from_array(x, name) for name, x in zip(names, inputs, strict=True) if name and name not in fed
    ]
    outputs = [f"y{i}" for i in range(count)]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, **options)],
        "case",
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in fed.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        stored,
    )
    onnx.save(
        helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10, producer_name="pytorch"
        ),
        folder / "model",
    )
    try:
        expected = onnxruntime.InferenceSession(folder / "model").run(None, fed)
    except Exception:  # noqa: BLE001 - the runtime's errors share no base
        return "left out"
    save_file(fed, folder / "in")
    ran = subprocess.run(
        [program, "run", "model", "in", "out"], cwd=folder, capture_output=True, text=True, check=False
    )
    if ran.returncode != 0:
        return f"{'refused' if ran.returncode == 1 else 'wrong'}: {ran.stderr.strip()}"
    results = load_file(folder / "out")
    for name, want in zip(outputs, expected, strict=True):
        got, tolerance = results[name], {"float16": 2e-3, "float32": 1e-4, "float64": 1e-9}.get(want.dtype.name, 0)
        if (got.shape, got.dtype) != (want.shape, want.dtype) or not np.allclose(got, want, tolerance, tolerance, True):
            return f"wrong: {name} is {got.dtype} {got.shape} {got.ravel()[:4]}, want {want.shape} {want.ravel()[:4]}"
    return "passed"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("program", type=Path, help="the program weft")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    random.seed(args.seed)
    np.random.seed(args.seed)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.count):
            node = op, opset, inputs, options, _ = choice(FAMILIES)()
            result = outcome(args.program.resolve(), Path(folder), node)
            counts[result.split(":")[0]] += 1
            if ":" in result:
                shown = [x if x is None else x.tolist() if x.size <= 6 else (x.dtype.name, x.shape) for x in inputs]
                print(op, opset, shown, {key: value for key, value in options.items() if value is not None}, result)
    print(dict(counts))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())
