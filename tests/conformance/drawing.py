"""A conformance case, and the random inputs that cases are made of."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import torch

Attrs = dict[str, Any]

INF, NAN = math.inf, math.nan


@dataclass
class Case:
    op: str
    inputs: list[torch.Tensor]
    attrs: Attrs = field(default_factory=dict)
    grad: tuple[int, ...] = ()  # the inputs to differentiate
    refused: bool = False  # the right answer is an error
    slack: float = 1.0  # scales the tolerance: above 1 for an ill-conditioned case


def case(op: str, *inputs: Any, grad: Any = None, refused: bool = False, slack: float = 1.0, **attrs: Any) -> Case:
    tensors = [x if torch.is_tensor(x) else torch.tensor(x) for x in inputs]
    if grad is None:
        grad = [i for i, x in enumerate(tensors) if x.is_floating_point()]
    return Case(op, tensors, attrs, tuple(grad), refused, slack)


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape)


def positive(*shape: int) -> torch.Tensor:
    return torch.rand(shape) * 3 + 0.1


def indices(bound: int, *shape: int) -> torch.Tensor:
    return torch.randint(bound, shape)


def flags(*shape: int) -> torch.Tensor:
    return torch.rand(shape) < 0.6


def ints(count: int, low: int, high: int) -> tuple[int, ...]:
    return tuple(random.randint(low, high) for _ in range(count))


def coin() -> bool:
    return random.random() < 0.5
