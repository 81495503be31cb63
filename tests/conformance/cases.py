"""Conformance cases: a PyTorch name, its inputs and its keyword arguments, drawn from a seed."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from drawing import INF, NAN, Attrs, Case, case, coin, flags, indices, ints, normal, positive
from numerics import algebra, derivatives, distributions, ported, spectra


def elementwise() -> Iterator[Case]:
    special = [0.0, 1.0, -1.0, 0.5, 2.5, 1e-6, 30.0, -30.0, 100.0, -100.0, INF, -INF, NAN]
    for op in (
        "abs neg square exp expm1 sin cos tanh erf sigmoid relu relu6 silu mish selu softsign "
        "hardsigmoid hardswish logsigmoid floor ceil round sign gelu"
    ).split():
        yield case(op, normal(*ints(3, 1, 9)) * 2)
    for op in "reciprocal sqrt rsqrt log log1p".split():
        yield case(op, positive(*ints(2, 1, 30)))
    for op in "abs exp expm1 log log1p sqrt tanh erf sigmoid relu logsigmoid softplus round nan_to_num".split():
        yield case(op, [v for v in special if v != 100.0 or "exp" not in op], grad=())
    x = normal(*ints(2, 2, 20)) * 3
    yield case("gelu", x, approximate="tanh")
    yield case("leaky_relu", x, negative_slope=0.2)
    yield case("elu", x, alpha=0.7)
    yield case("celu", x, alpha=1.3)
    yield case("softplus", x * 5, beta=2.0, threshold=20.0)
    yield case("hardtanh", x, min_val=-0.5, max_val=2.0)
    yield case("clamp", x, min=-1.0, max=0.5)
    yield case("pow", x, exponent=3.0)
    yield case("glu", normal(3, 8, 5), dim=1)
    yield case("prelu", normal(3, 4, 5), normal(4))
    a, b, c = ints(3, 2, 19)
    for left, right in [((a, b), (a, b)), ((a, 1, c), (b, 1)), ((), (c,)), ((a, b, c), (c,)), ((0, c), (1, c))]:
        for op in "add sub mul minimum maximum atan2".split():
            yield case(op, normal(*left), normal(*right))
        yield case("div", normal(*left), positive(*right))
        yield case("pow", positive(*left), normal(*right))
    for op in "eq ne lt le gt ge".split():
        yield case(op, indices(3, a, b).float(), indices(3, b).float(), grad=())
    for op in "logical_and logical_or logical_xor".split():
        yield case(op, flags(a, b), flags(b))
    yield case("logical_not", flags(a))
    yield case("add", indices(2**40, a), indices(2**40, a))
    yield case("where", flags(a, 1), normal(a, b), normal(b))
    yield case("masked_fill", normal(a, b), flags(b), value=-2.0)
    yield case("maximum", [1.0, 2.0], [1.0, 3.0])  # a tie shares the gradient
    yield case("add", normal(2, 3), normal(4), refused=True)
    far = [-100.0, -30.0, 30.0, 100.0]  # neither a value nor a gradient overflows
    for op in "sigmoid tanh silu mish gelu softplus logsigmoid selu".split():
        yield case(op, far)
    yield case("gelu", far, approximate="tanh")
    yield case("softplus", [0.5, 2.0], threshold=1.0)
    for op in ("relu", "abs"):
        yield case(op, [0.0, 1.0, -1.0])  # the gradient at 0 is 0
    yield case("pow", [0.0, -2.0], exponent=2.0)
    for op in ("expm1", "log1p"):
        yield case(op, [1e-6, -3e-8, 2e-5], grad=(), slack=0.01)
    for op in ("minimum", "maximum"):
        yield case(op, [NAN, 1.0], [1.0, NAN], grad=())


def reduction() -> Iterator[Case]:
    for op in "sum mean amax amin var std logsumexp".split():
        for dims in [(0,), (-1,), (1,), (0, 2), (0, 1, 2)]:
            yield case(op, normal(*ints(3, 2, 12)) + (op == "sum"), dim=dims, keepdim=coin())
    x = normal(*ints(3, 3, 12))
    for dim in (0, 1, -1):
        for op in "argmax argmin cumsum softmax log_softmax normalize prod sort".split():
            yield case(op, x, dim=dim)
        yield case("topk", x, k=2, dim=dim)
    yield case("var", x, dim=(1,), correction=0)
    yield case("amax", [1.0, 2.0, 2.0, 2.0], dim=(0,))
    yield case("amax", [1.0, NAN, 2.0], dim=(0,), grad=())
    yield case("prod", [2.0, 0.0, 3.0], dim=0)
    yield case("sum", normal(0, 3), dim=(0,))
    yield case("softmax", [[1000.0, 999.0, -INF]], dim=1)
    yield case("logsumexp", [[-INF, -INF]], dim=(1,), grad=())
    yield case("var", 1000 + normal(4, 50), dim=(1,), slack=10)
    yield case("sum", x, dim=(3,), refused=True)
    for op in ("argmax", "argmin"):
        yield case(op, [1.0, 2.0, 2.0, 1.0], dim=0)  # a tie goes to the first
    yield case("logsumexp", [[200.0, 199.0], [-200.0, -201.0]], dim=(1,))
    yield case("log_softmax", [[200.0, 199.0, -600.0]], dim=1)
    yield case("normalize", torch.zeros(2, 3), dim=1, grad=())


def shape() -> Iterator[Case]:
    a, b, c = ints(3, 3, 7)
    x = normal(a, b, c)
    yield case("reshape", x, shape=(b, -1))
    yield case("permute", x, dims=(2, 0, 1))
    yield case("expand", normal(a, 1, c), size=(2, a, b, c))
    yield case("repeat", x, repeats=(2, 1, 3))
    yield case("slice", x, dim=1, start=1, end=b, step=2)
    yield case("select", x, dim=2, index=-1)
    yield case("cat", x, normal(a, 2, c), normal(a, 3, c), dim=1, grad=(0, 2))
    yield case("stack", x, normal(a, b, c), dim=-1)
    yield case("roll", x, shifts=(-2,), dims=(1,))
    yield case("flip", x, dims=(0, 2))
    yield case("tril", x, diagonal=-1)
    yield case("triu", x, diagonal=1)
    for mode in ("constant", "reflect", "replicate"):
        yield case("pad", normal(2, a, b, c), pad=ints(4, 0, 2), mode=mode)
    yield case("pad", x, pad=(-1, 2), mode="constant", value=1.5)
    yield case("gather", x, indices(b, a, 9, c), dim=1)
    yield case("index_select", x, indices(c, 11), dim=2)
    yield case("scatter_add", x, indices(b, a, 9, c), normal(a, 9, c), dim=1)
    yield case("one_hot", indices(5, a), num_classes=5)
    yield case("pixel_shuffle", normal(2, 8, b, c), upscale_factor=2)
    yield case("reshape", x, shape=(a * b * c + 1,), refused=True)
    yield case("index_select", x, [c], dim=2, refused=True)
    yield case("gather", normal(3), [-1], dim=0, refused=True)


def matmul() -> Iterator[Case]:
    for _ in range(8):
        m, k, n = ints(3, 1, 90)
        yield case("matmul", normal(m, k), normal(k, n))
        yield case("linear", normal(2, m, k), normal(n, k), normal(n))
    m, k, n = ints(3, 2, 20)
    for left, right in [
        ((k,), (k,)),
        ((k,), (k, n)),
        ((m, k), (k,)),
        ((m, k), (3, k, n)),
        ((2, 1, m, k), (3, k, n)),
        ((m, 0), (0, n)),
        ((0, k), (k, n)),
    ]:
        yield case("matmul", normal(*left), normal(*right))
    yield case("matmul", normal(2, 3), normal(4, 2), refused=True)


def conv() -> Iterator[Case]:
    for rank, count in ((1, 6), (2, 24), (3, 4)):
        for _ in range(count):
            groups = random.choice([1, 1, 1, 2, 5])
            cin, cout = (groups * n for n in ints(2, 1, 20 // groups if rank < 3 else 3))
            kernel, stride, dilation = ints(rank, 1, 4), ints(rank, 1, 3), ints(rank, 1, 2)
            size = [d * (k - 1) + random.randint(1, 18 // rank) for k, d in zip(kernel, dilation, strict=True)]
            x, bias = normal(random.randint(1, 3), cin, *size), [normal(cout)][: coin()]
            attrs: Attrs = dict(stride=stride, dilation=dilation, groups=groups)
            yield case(
                f"conv{rank}d", x, normal(cout, cin // groups, *kernel), *bias, padding=ints(rank, 0, 2), **attrs
            )
            yield case(
                f"conv_transpose{rank}d",
                x,
                normal(cin, cout // groups, *kernel),
                *bias,
                padding=[random.randrange(k // 2 + 1) * (n > 2) for k, n in zip(kernel, size, strict=True)],
                output_padding=[random.randrange(s) for s in stride],
                **attrs,
            )
    yield case("conv2d", normal(2, 33, 9, 7), normal(66, 1, 3, 3), groups=33, padding=(1, 1))
    yield case("conv2d", normal(2, 32, 13, 14), normal(65, 32, 3, 3), padding=(1, 1))
    yield case("conv2d", normal(1, 2, 6, 7), normal(3, 2, 2, 4), padding="same")
    yield case("conv2d", normal(1, 1, 6, 6), normal(1, 1, 3, 3), stride=(2, 2))
    yield case("conv2d", normal(0, 2, 5, 5), normal(3, 2, 3, 3))
    yield case("conv2d", normal(1, 3, 5, 5), normal(4, 2, 3, 3), refused=True)
    yield case("conv2d", normal(1, 1, 2, 2), normal(1, 1, 3, 3), refused=True)


def pool() -> Iterator[Case]:
    for rank, count in ((1, 6), (2, 12), (3, 3)):
        for _ in range(count):
            kernel = ints(rank, 1, 3)
            x = normal(2, random.randint(1, 20 // rank), *ints(rank, 5, 4 + 12 // rank)) - 1
            attrs: Attrs = dict(
                kernel_size=kernel,
                stride=ints(rank, 1, 3),
                ceil_mode=coin(),
                padding=[random.randint(0, k // 2) for k in kernel],
            )
            yield case(f"max_pool{rank}d", x, dilation=ints(rank, 1, 2), **attrs)
            yield case(f"avg_pool{rank}d", x, count_include_pad=coin(), **attrs)
        yield case(f"adaptive_avg_pool{rank}d", x, output_size=ints(rank, 1, 6))
        yield case(f"adaptive_max_pool{rank}d", x, output_size=ints(rank, 1, 6))
    row = [[[1.0, 2.0, 3.0, 4.0, 5.0]]]
    yield case("max_pool1d", row, kernel_size=(2,), stride=(2,), padding=(1,), ceil_mode=True)
    yield case("avg_pool1d", row, kernel_size=(2,), stride=(2,), ceil_mode=True)
    yield case("max_pool2d", [[[[1.0, NAN], [5.0, 6.0]]]], kernel_size=(2, 2), grad=())
    yield case("max_pool2d", torch.zeros(1, 1, 4, 4), kernel_size=(2, 2))  # a tie goes to the first
    yield case("max_pool2d", normal(1, 1, 4, 4), kernel_size=(2, 2), padding=(2, 2), refused=True)


def upsample() -> Iterator[Case]:
    for mode, rank in [
        ("nearest", 1),
        ("nearest", 2),
        ("nearest", 3),
        ("nearest-exact", 2),
        ("linear", 1),
        ("bilinear", 2),
        ("bicubic", 2),
        ("trilinear", 3),
    ]:
        for sizing in (
            dict(size=ints(rank, 1, 13)),
            dict(scale_factor=(2.0,) * rank),
            dict(scale_factor=(1.75,) * rank),
        ):
            corners = {} if "nearest" in mode else dict(align_corners=coin())
            yield case(
                "interpolate",
                normal(2, random.randint(1, 18 // rank), *ints(rank, 2, 8)),
                mode=mode,
                **sizing,
                **corners,
            )
    ramp = torch.arange(1.0, 17).reshape(1, 1, 4, 4)
    yield case("interpolate", ramp, size=(3, 1), mode="bilinear")
    yield case("interpolate", ramp, scale_factor=(0.25, 0.25), mode="nearest")
    for mode in ("bilinear", "bicubic"):
        sizings: list[dict[str, Any]] = [dict(size=ints(2, 2, 13)), dict(scale_factor=(0.4, 1.3))]
        for sizing in sizings:
            x = normal(1, 2, *ints(2, 6, 15))
            yield case("interpolate", x, mode=mode, antialias=True, align_corners=coin(), **sizing)


def embedding() -> Iterator[Case]:
    yield case("embedding", indices(7, 5, 9), normal(7, 19))
    yield case("embedding", indices(4, 30), normal(4, 3), padding_idx=2)
    yield case("embedding", [7], normal(7, 3), refused=True)
    yield case("embedding", [-1], normal(7, 3), refused=True)


def norm() -> Iterator[Case]:
    c = 2 * random.randint(2, 12)
    x = normal(3, c, *ints(2, 2, 7))
    yield case("layer_norm", x, normal(*x.shape[2:]), normal(*x.shape[2:]), normalized_shape=x.shape[2:])
    yield case("rms_norm", x, normal(x.shape[3]), normalized_shape=x.shape[3:], eps=1e-5)
    yield case("group_norm", x, normal(c), normal(c), num_groups=2)
    yield case("layer_norm", 100 + 0.001 * torch.arange(16.0), normalized_shape=(16,), slack=100)
    for training in (True, False):
        yield case("BatchNorm2d", x, num_features=c, momentum=0.3, training=training)
        yield case("BatchNorm1d", normal(6, c), num_features=c, training=training)
    yield case("InstanceNorm2d", x, num_features=c, affine=True)
    yield case("BatchNorm1d", normal(1, c), num_features=c, training=True, refused=True)
    far = 1000 + normal(4, 4, 5, 5)  # mean(x * x) - mean(x)^2 cancels in float32
    yield case("BatchNorm2d", far, num_features=4, training=True, slack=100)
    yield case("group_norm", far, normal(4), normal(4), num_groups=2, slack=100)
    yield case("BatchNorm1d", 0.003 * normal(6, c), num_features=c, training=True)  # eps counts


def sequence() -> Iterator[Case]:
    n, m, d = ints(3, 2, 40)
    q, k, v = normal(2, 3, n, d), normal(2, 3, m, d), normal(2, 3, m, 5)
    mask = flags(n, m)
    mask[0] = False  # a row that attends to nothing gives zeros
    yield case("scaled_dot_product_attention", q, k, v)
    yield case("scaled_dot_product_attention", q, k, v, mask)
    yield case("scaled_dot_product_attention", q, k, v, normal(n, m), scale=0.3, grad=(0, 1, 2))
    yield case("scaled_dot_product_attention", *(normal(1, 2, 150, 16) for _ in "qkv"), is_causal=True)
    x, memory = normal(3, 7, 12), normal(3, 5, 12)
    for op in ("RNN", "GRU", "LSTM"):
        yield case(op, x, input_size=12, hidden_size=9, batch_first=True)
        yield case(op, x, input_size=12, hidden_size=5, num_layers=2, bidirectional=True, batch_first=True)
    yield case("MultiheadAttention", x, memory, normal(3, 5, 12), embed_dim=12, num_heads=3, batch_first=True)
    layer: Attrs = dict(d_model=12, nhead=2, dim_feedforward=20, dropout=0.0, batch_first=True)
    yield case("TransformerEncoderLayer", x, norm_first=True, activation="gelu", **layer)
    yield case("TransformerDecoderLayer", x, memory, **layer)
    yield case("scaled_dot_product_attention", q, k, v, normal(n, m) + 100, grad=(0, 1, 2), slack=10)
    yield case("scaled_dot_product_attention", normal(1, 2, 3, 8), *(normal(1, 2, 7, 8) for _ in "kv"), is_causal=True)
    yield case("LSTM", x, input_size=12, hidden_size=9)  # time comes first by default
    for op in ("RNN", "GRU", "LSTM"):  # with lengths, the answer has the last state too
        yield case(op, normal(5, 3, 4), [2, 5, 1], input_size=4, hidden_size=3, num_layers=2, bidirectional=True)


def loss() -> Iterator[Case]:
    n, c = ints(2, 4, 20)
    x, y, labels = normal(n, c) * 2, normal(n, c), indices(c, n)
    padded = labels.clone()
    padded[1] = -100
    for reduction in ("mean", "sum", "none"):
        for op in "mse_loss l1_loss huber_loss smooth_l1_loss".split():
            yield case(op, x, y, reduction=reduction)
        yield case("cross_entropy", x, padded, reduction=reduction)
        yield case("binary_cross_entropy_with_logits", x * 30, torch.rand(n, c), reduction=reduction)
    yield case("cross_entropy", x, padded, positive(c), label_smoothing=0.1, grad=(0,))
    yield case("cross_entropy", x, y.softmax(1))
    yield case("cross_entropy", normal(2, c, 3, 4), indices(c, 2, 3, 4))
    yield case("cross_entropy", x * 1000, labels, slack=10)
    yield case("nll_loss", x.log_softmax(1), labels)
    yield case("binary_cross_entropy", x.sigmoid(), torch.rand(n, c), grad=(0,))
    yield case("kl_div", x.log_softmax(1), y.softmax(1), reduction="batchmean", grad=(0,))
    yield case("cosine_similarity", x, y, dim=1)
    yield case("cross_entropy", x, labels + c, refused=True)
    yield case("mse_loss", normal(n, 1), normal(n), refused=True)  # PyTorch only warns, and broadcasts
    yield case("huber_loss", x, y, delta=0.4)
    yield case("smooth_l1_loss", x, y, beta=0.4)
    yield case("binary_cross_entropy", [0.0, 1.0, 0.0], [0.0, 1.0, 1.0], grad=())  # the log stops at -100
    yield case("kl_div", x.log_softmax(1), torch.eye(c)[labels], reduction="batchmean", grad=(0,))


def optim() -> Iterator[Case]:
    start, gradients = normal(37), normal(12, 37)
    optimizers: list[tuple[str, Attrs]] = [
        ("SGD", {}),
        ("SGD", dict(momentum=0.9, dampening=0.1, weight_decay=0.1)),
        ("SGD", dict(momentum=0.9, nesterov=True)),
        ("Adam", {}),
        ("AdamW", {}),
        ("Adam", dict(betas=(0.8, 0.9), weight_decay=0.1, amsgrad=True)),
        ("RMSprop", {}),
        ("RMSprop", dict(momentum=0.5, centered=True, weight_decay=0.1)),
        ("Adagrad", dict(lr_decay=0.1)),
    ]
    for op, attrs in optimizers:
        yield case(op, start, gradients, grad=(), lr=0.05, **attrs)
    schedules: list[tuple[str, Attrs]] = [
        ("StepLR", dict(step_size=4, gamma=0.5)),
        ("ExponentialLR", dict(gamma=0.9)),
        ("LinearLR", dict(start_factor=0.1, total_iters=6)),
        ("CosineAnnealingLR", dict(T_max=20, eta_min=0.01)),
        ("OneCycleLR", dict(max_lr=0.5, total_steps=20)),
    ]
    for op, attrs in schedules:
        yield case(op, lr=0.1, steps=20, **attrs)
    for op in "Adam AdamW RMSprop Adagrad".split():  # gradients so small that eps counts
        yield case(op, start, gradients * 1e-8, grad=(), lr=0.05)
    for op in "SGD Adam AdamW RMSprop Adagrad".split():
        yield case(op, start, gradients, grad=(), lr=0.05, weight_decay=0.1, maximize=True)
    yield case("MultiStepLR", lr=0.1, steps=20, milestones=ints(12, 1, 19), gamma=0.8)
    yield case("Muon", normal(5, 9), normal(4, 5, 9), grad=(), lr=0.05)
    yield case("Muon", normal(9, 4), normal(4, 9, 4), grad=(), lr=0.05, momentum=0.8, nesterov=False)
    yield case("Muon", normal(6, 6), normal(3, 6, 6), grad=(), lr=0.05, adjust_lr_fn="match_rms_adamw")
    problem = normal(6) / 4, normal(20, 6) / 2
    yield case("LBFGS", *problem, grad=(), lr=0.5, max_iter=4, history_size=3)
    # Line searches differ in their trials, and agree on where they end.
    search = "strong_wolfe"
    yield case("LBFGS", *problem, grad=(), slack=300, lr=1.0, max_iter=50, history_size=10, line_search_fn=search)


GROUPS = [elementwise, reduction, shape, matmul, conv, pool, upsample, embedding, norm, sequence, loss, optim]
GROUPS += [algebra, derivatives, distributions, spectra, ported]


def draw(seed: str, groups: Sequence[Callable[[], Iterator[Case]]] = GROUPS) -> dict[str, Case]:
    """Returns {name: Case}; a name is GROUP.NUMBER."""
    drawn: dict[str, Case] = {}
    for group in groups:
        random.seed(f"{seed} {group.__name__}")
        torch.manual_seed(random.getrandbits(32))
        drawn |= {f"{group.__name__}.{i}": c for i, c in enumerate(group())}
    return drawn
