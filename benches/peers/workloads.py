#!/usr/bin/env python3
"""The reference workloads in PyTorch: the definition of each, and the time to beat.

A step is forward, loss, backward, optimizer update and clearing the gradients, on random data.
Prints one JSON line per workload and mode. The peer's time is its fastest mode.

    workloads.py [--device cuda] [--threads N] [--modes eager,nhwc,compile,graph] [NAME ...]
"""

import argparse
import ctypes
import gc
import json
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

Workload = tuple[nn.Module, torch.Tensor, torch.Tensor, Callable[..., torch.Tensor]]  # model, input, target, loss
Step = Callable[[], None]


class BasicBlock(nn.Module):
    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(cin, cout, 3, stride, 1, bias=False),
            nn.BatchNorm2d(cout),
            nn.ReLU(),
            nn.Conv2d(cout, cout, 3, 1, 1, bias=False),
            nn.BatchNorm2d(cout),
        )
        self.skip = (
            nn.Identity()
            if (cin, stride) == (cout, 1)
            else nn.Sequential(nn.Conv2d(cin, cout, 1, stride, bias=False), nn.BatchNorm2d(cout))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.body(x) + self.skip(x))


def resnet(stem: list[nn.Module], widths: list[int], depth: int, classes: int) -> nn.Module:
    layers, cin = list(stem), widths[0]
    for stage, width in enumerate(widths):
        for block in range(depth):
            layers.append(BasicBlock(cin, width, 2 if stage and not block else 1))
            cin = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, classes))


def conv_relu(cin: int, cout: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(cin, cout, 3, padding=1), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down1, self.down2, self.middle = conv_relu(3, 16), conv_relu(16, 32), conv_relu(32, 64)
        self.up2, self.up1, self.head = conv_relu(96, 32), conv_relu(48, 16), nn.Conv2d(16, 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        def grow(t: torch.Tensor) -> torch.Tensor:
            return F.interpolate(t, scale_factor=2, mode="bilinear")

        a = self.down1(x)
        b = self.down2(F.max_pool2d(a, 2))
        c = self.middle(F.max_pool2d(b, 2))
        b = self.up2(torch.cat([grow(c), b], 1))
        return self.head(self.up1(torch.cat([grow(b), a], 1)))


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Gpt(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.positions = nn.Parameter(torch.randn(context, width) * 0.02)
        self.blocks = nn.Sequential(*[DecoderBlock(width, heads) for _ in range(depth)])
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.norm(self.blocks(self.tokens(ids) + self.positions))
        return F.linear(x, self.tokens.weight).flatten(0, 1)


class LastStepLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(32, 128, batch_first=True), nn.Linear(128, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def classify(model: nn.Module, shape: tuple[int, ...], classes: int) -> Workload:
    return model, torch.randn(shape), torch.randint(classes, shape[:1]), F.cross_entropy


def regress(model: nn.Module, shape: tuple[int, ...], out_shape: tuple[int, ...]) -> Workload:
    return model, torch.randn(shape), torch.randn(out_shape), F.mse_loss


def next_token(batch: int, vocab: int, context: int, *size: int) -> Workload:
    ids, targets = torch.randint(vocab, (batch, context)), torch.randint(vocab, (batch * context,))
    return Gpt(vocab, context, *size), ids, targets, F.cross_entropy


def cnn() -> nn.Module:
    return nn.Sequential(
        conv_relu(1, 32),
        nn.MaxPool2d(2),
        conv_relu(32, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(3136, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def mlp(a: int, b: int, c: int, d: int) -> nn.Module:
    return nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, c), nn.ReLU(), nn.Linear(c, d))


def stem(width: int, *conv: int) -> list[nn.Module]:
    return [nn.Conv2d(3, width, *conv, bias=False), nn.BatchNorm2d(width), nn.ReLU()]


def conv_norm(cin: int, cout: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(cout), nn.ReLU())


def uneven(shape: tuple[int, ...], classes: int, *layers: tuple[int, int, int] | None) -> Workload:
    """A layer is its channels, kernel and stride, or None for a pooling."""
    body: list[nn.Module] = []
    width = shape[1]
    for layer in layers:
        body.append(conv_norm(width, *layer) if layer else nn.MaxPool2d(2))
        width = layer[0] if layer else width
    model = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
    return classify(model, shape, classes)


WORKLOADS = {  # float32, AdamW(lr=1e-3)
    "tiny": lambda: regress(mlp(16, 64, 64, 4), (32, 16), (32, 4)),
    "mlp": lambda: classify(mlp(784, 512, 256, 10), (128, 784), 10),
    "cnn": lambda: classify(cnn(), (64, 1, 28, 28), 10),
    "resnet20": lambda: classify(resnet(stem(16, 3, 1, 1), [16, 32, 64], 3, 10), (64, 3, 32, 32), 10),
    "unet": lambda: regress(UNet(), (8, 3, 64, 64), (8, 3, 64, 64)),
    "gpt": lambda: next_token(12, 65, 64, 128, 4, 4),
    "lstm": lambda: classify(LastStepLstm(), (32, 64, 32), 10),
    "cnn_odd": lambda: uneven((24, 3, 45, 45), 11, (19, 5, 1), (37, 3, 2), (37, 3, 1), (53, 5, 2)),
    "cnn_wide": lambda: uneven((20, 3, 75, 57), 7, (24, 5, 2), (40, 5, 1), None, (72, 3, 2), (100, 3, 1)),
    "cnn_narrow": lambda: uneven((50, 1, 37, 41), 5, (7, 5, 1), (13, 5, 2), (21, 3, 1), (27, 3, 2)),
}
GPU_WORKLOADS = {  # bfloat16 compute, float32 parameters, AdamW(lr=1e-3)
    "resnet18": lambda: classify(
        resnet(stem(64, 7, 2, 3) + [nn.MaxPool2d(3, 2, 1)], [64, 128, 256, 512], 2, 1000), (256, 3, 224, 224), 1000
    ),
    "gpt2": lambda: next_token(16, 50304, 1024, 768, 12, 12),
}


def tune(device: str) -> None:
    """On a GPU both sides may use TF32 and pick convolution algorithms by timing."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    # Whether glibc returns freed memory after each step varies by run, and moves a time by half.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD
        mallopt(-3, 2**25)  # M_MMAP_THRESHOLD


def make_step(name: str, mode: str, device: str) -> tuple[Step, int] | None:
    """Returns (step, flop per step), or None where the mode does not apply."""
    torch.manual_seed(0)
    model, x, y, loss_fn = {**WORKLOADS, **GPU_WORKLOADS}[name]()
    if (mode == "nhwc" and x.dim() != 4) or (mode == "graph" and device != "cuda"):
        return None
    model, x, y = model.to(device), x.to(device), y.to(device)
    if mode != "eager" and x.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True, capturable=mode == "graph")

    def loss() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=name in GPU_WORKLOADS):
            return loss_fn(model(x), y)

    # The counter sees nothing inside a fused LSTM, so count with the plain one.
    plain = torch.backends.cudnn if device == "cuda" else torch.backends.mkldnn
    plain.enabled = name != "lstm"
    with FlopCounterMode(display=False) as counter:
        loss().backward()
    plain.enabled = True
    optimizer.zero_grad()
    flops = counter.get_total_flops()
    # A node that is left of that pass would tie a CUDA graph's capture to the default stream, which fails.
    del counter
    gc.collect()
    forward = loss
    if mode == "compile":
        torch.compiler.reset()  # or an earlier workload makes this one's shapes dynamic
        forward = torch.compile(loss)

    def step() -> None:
        forward().backward()
        optimizer.step()
        optimizer.zero_grad()

    if mode != "graph":
        return step, flops
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    graph.owner = step  # the graph holds raw pointers into what the step owns
    return graph.replay, flops


def median_seconds(step: Step, device: str, budget: float) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    timed(5)
    count = max(1, int(budget / 9 / timed(3)))
    return statistics.median(timed(count) for _ in range(9))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--modes", default="eager,nhwc,compile,graph")
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    tune(args.device)
    for name in args.names or [*WORKLOADS, *(GPU_WORKLOADS if args.device == "cuda" else [])]:
        for mode in args.modes.split(","):
            if made := make_step(name, mode, args.device):
                seconds = median_seconds(made[0], args.device, args.seconds)
                print(
                    json.dumps(
                        {
                            "workload": name,
                            "mode": mode,
                            "threads": args.threads,
                            "ms": round(seconds * 1e3, 4),
                            "gflop": round(made[1] / 1e9, 4),
                        }
                    ),
                    flush=True,
                )


if __name__ == "__main__":
    main()
