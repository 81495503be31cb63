"""The rows of sweep.py: calls from the conformance table, at sizes that people use."""

import random
from collections.abc import Callable, Iterator

import torch

from drawing import Attrs, Case, case, flags, indices, normal, positive

Vary = Callable[[int], int]  # gives a size near the one that is listed


def elementwise(n: Vary) -> Iterator[Case]:
    x, image = normal(n(512), 1024), normal(n(8), 32, 48, 48)
    for op in "relu gelu silu sigmoid tanh exp sin erf softplus mish elu hardswish abs".split():
        yield case(op, x)
    for op in "log sqrt rsqrt".split():
        yield case(op, x.abs() + 0.1)
    for op in "exp tanh sin gelu".split():
        yield case(op, x.double())
    yield case("pow", x.abs() + 0.1, exponent=1.7)
    yield case("clamp", x, min=-1.0, max=1.0)
    yield case("dropout", x, p=0.1)
    yield case("glu", x, dim=1)
    for op in "add mul div maximum atan2".split():
        yield case(op, x, normal(*x.shape))
    rows = n(200000)
    for left, right in [((rows, 3), (3,)), ((rows, 3), (rows, 1)), ((700, 1), (1, n(700))), ((300, 1, 2), (n(500), 2))]:
        yield case("mul", normal(*left), normal(*right))
    for last in (False, True):
        yield case("add", image, normal(1, 32, 1, 1), channels_last=last)
        yield case("prelu", image, normal(32), channels_last=last)
    yield case("where", flags(*x.shape), x, normal(*x.shape))
    yield case("masked_fill", normal(n(16), 4, 96, 96), flags(96, 96), value=-1e9)
    yield case("lt", x, normal(1024), grad=())


def reductions(n: Vary) -> Iterator[Case]:
    wide, narrow, image = normal(n(512), 1024), normal(n(150000), 4), normal(n(8), 21, 96, 96)
    for op in "sum amax var logsumexp".split():
        for x, dim in [(wide, (0,)), (wide, (1,)), (narrow, (0,)), (narrow, (1,)), (image, (0, 2, 3))]:
            yield case(op, x, dim=dim)
    yield case("mean", image, dim=(2, 3), channels_last=True)
    yield case("mean", wide.double(), dim=(0, 1))
    for x, axis in [(wide, 0), (wide, 1), (narrow, 1), (image, 1)]:
        yield case("argmax", x, dim=axis, grad=())
        for op in "softmax log_softmax cumsum normalize max".split():
            yield case(op, x, dim=axis)
    yield case("softmax", normal(n(8), 21, 128, 128), dim=1)
    yield case("softmax", image, dim=1, channels_last=True)
    yield case("softmax", wide.double(), dim=1)
    yield case("prod", narrow, dim=1)
    for x, axis in [(wide[:128], 1), (narrow[:50000], 1), (normal(n(100000)), 0)]:
        yield case("sort", x, dim=axis)
    yield case("topk", normal(n(16), 50000), k=40, dim=1)


def movement(n: Vary) -> Iterator[Case]:
    rows, x, image = n(300000), normal(n(512), 1024), normal(n(8), 32, 48, 48)
    yield case("cat", normal(rows, 3), normal(rows, 2), dim=1)
    yield case("cat", x, x, dim=0)
    yield case("stack", *(normal(rows) for _ in range(3)), dim=1)
    for last in (False, True):
        yield case("cat", image, image, dim=1, channels_last=last)
        yield case("pixel_shuffle", image, upscale_factor=2, channels_last=last)
        for mode in ("constant", "reflect"):
            yield case("pad", image, pad=(2, 2, 2, 2), mode=mode, channels_last=last)
    yield case("reshape", image, shape=(-1,), channels_last=True)
    yield case("repeat", normal(n(256), 128), repeats=(4, 4))
    yield case("repeat_interleave", normal(rows // 2), repeats=3, dim=0)
    yield case("flip", image, dims=(3,))
    yield case("roll", image, shifts=(3, 3), dims=(2, 3))
    yield case("tril", normal(n(32), 128, 128))
    yield case("embedding", indices(8000, n(32), 128), normal(8000, 128))
    yield case("embedding", indices(100, rows // 3), normal(100, 4))
    yield case("gather", x, indices(1024, len(x), 256), dim=1)
    yield case("index_select", normal(20000, 3), indices(20000, rows // 3), dim=0)
    yield case("index_select", x, indices(1024, 300), dim=1)
    yield case("scatter_add", normal(2000, 32), indices(2000, 10000, 1).expand(-1, 32), normal(10000, 32), dim=0)
    yield case("one_hot", indices(10, rows // 10), num_classes=10)


def products(n: Vary) -> Iterator[Case]:
    many = n(20000)
    for left, right in [
        ((n(256), 256), (256, 256)),
        ((many, 4, 4), (many, 4, 4)),
        ((many, 3, 3), (many, 3, 1)),
        ((many // 10, 12, 12), (many // 10, 12, 12)),
        ((64, 64, 32), (64, 32, n(64))),
        ((many * 5, 3), (3, 3)),
        ((8, many), (many, 8)),
        ((n(1000), 1000), (1000,)),
        ((n(700), 1), (1, 700)),
    ]:
        yield case("matmul", normal(*left), normal(*right))
    yield case("matmul", normal(n(256), 256).double(), normal(256, 256).double())
    yield case("dot", normal(many * 20), normal(many * 20))
    for rows, inputs, outputs in [(1, 1024, 1024), (n(8), 512, 2048), (many, 16, 1), (many, 2, 32)]:
        yield case("linear", normal(rows, inputs), normal(outputs, inputs), normal(outputs))


def convolutions(n: Vary) -> Iterator[Case]:
    yield case("conv1d", normal(4, 1, n(24000)), normal(256, 1, 512), stride=(120,))
    yield case("conv1d", normal(2, 1, n(16000)), normal(1, 1, 101), padding=(50,))
    yield case("conv1d", normal(4, 32, n(2000)), normal(32, 32, 3), dilation=(64,), padding=(64,))
    yield case("conv1d", normal(8, 128, n(200)), normal(128, 1, 31), groups=128, padding=(15,))
    yield case("conv1d", normal(8, 2, n(4000)), normal(16, 2, 15), stride=(4,))
    yield case("conv_transpose1d", normal(2, 64, n(200)), normal(64, 32, 16), stride=(8,), padding=(4,))
    for last in (False, True):
        same: Attrs = dict(padding=(1, 1), channels_last=last)
        yield case("conv2d", normal(n(8), 32, 32, 32), normal(32, 32, 3, 3), normal(32), **same)
        yield case("conv2d", normal(n(4), 1, 128, 128), normal(1, 1, 3, 3), **same)
        yield case("conv2d", normal(n(4), 64, 32, 32), normal(64, 1, 3, 3), groups=64, **same)
        yield case("conv2d", normal(n(8), 64, 28, 28), normal(16, 64, 1, 1), channels_last=last)
        yield case("conv_transpose2d", normal(n(8), 32, 16, 16), normal(32, 16, 4, 4), stride=(2, 2), **same)
    yield case("conv2d", normal(n(2), 3, 224, 224), normal(96, 3, 16, 16), stride=(16, 16))
    yield case("conv2d", normal(n(2), 3, 96, 96), normal(3, 1, 11, 11), groups=3)
    yield case("conv2d", normal(n(4), 16, 32, 32).double(), normal(16, 16, 3, 3).double())
    yield case("conv3d", normal(n(2), 8, 16, 16, 16), normal(8, 8, 3, 3, 3), padding=(1, 1, 1))


def images(n: Vary) -> Iterator[Case]:
    for x, last in [
        (normal(n(8), 32, 48, 48), False),
        (normal(n(8), 32, 48, 48), True),
        (normal(n(4), 3, 160, 160), False),
    ]:
        channels = x.shape[1]
        yield case("max_pool2d", x, kernel_size=(3, 3), stride=(2, 2), padding=(1, 1), channels_last=last)
        yield case("avg_pool2d", x, kernel_size=(2, 2), channels_last=last)
        yield case("adaptive_avg_pool2d", x, output_size=(1, 1), channels_last=last)
        for mode in ("nearest", "bilinear", "bicubic"):
            yield case("interpolate", x[:2], scale_factor=(2.0, 2.0), mode=mode, channels_last=last)
        yield case("BatchNorm2d", x, num_features=channels, channels_last=last)
        yield case("InstanceNorm2d", x, num_features=channels, affine=True, channels_last=last)
        yield case(
            "group_norm", x, normal(channels), normal(channels), num_groups=channels // 8 or 1, channels_last=last
        )
    yield case("max_pool1d", normal(n(8), 16, 4000), kernel_size=(4,))
    yield case("avg_pool1d", normal(n(8), 1, 16000), kernel_size=(64,), stride=(16,))
    yield case("interpolate", normal(n(4), 16, 2000), scale_factor=(4.0,), mode="linear")


def layers(n: Vary) -> Iterator[Case]:
    for x in (normal(n(1024), 512), normal(n(60000), 8), normal(n(512), 512).double()):
        width = x.shape[1:]
        yield case("layer_norm", x, x[0], x[1], normalized_shape=width)
        yield case("rms_norm", x, x[0], normalized_shape=width, eps=1e-5)
        yield case("BatchNorm1d", x, num_features=width[0])
    for shape in [(n(4), 4, 128, 64), (n(256), 4, 8, 16), (1, 2, n(768), 32)]:
        yield case("scaled_dot_product_attention", *(normal(*shape) for _ in "qkv"), is_causal=shape[0] == 1)
    for op in ("LSTM", "GRU"):
        yield case(op, normal(n(50), 16, 64), input_size=64, hidden_size=128)
        yield case(op, normal(n(500), 2, 1), input_size=1, hidden_size=16)
    rows = n(100000)
    yield case("cross_entropy", normal(n(100), 8000), indices(8000, n(100)))
    yield case("cross_entropy", normal(rows, 3), indices(3, rows))
    yield case("cross_entropy", normal(4, 21, 96, 96), indices(21, 4, 96, 96))
    for op in ("mse_loss", "huber_loss", "binary_cross_entropy_with_logits"):
        yield case(op, normal(rows, 4), torch.rand(rows, 4), grad=(0,))
    yield case("cosine_similarity", normal(rows // 50, 256), normal(rows // 50, 256), dim=1)


def definite(count: int, size: int) -> torch.Tensor:
    a = normal(count, size, size) / size**0.5
    return a @ a.mT + torch.eye(size)


def algebra(n: Vary) -> Iterator[Case]:
    yield case("solve", definite(10000, 6), normal(10000, 6))
    for count, size in [(n(3000), 4), (n(64), 24), (1, n(200))]:
        a, b = definite(count, size), normal(count, size, 4)
        for op in "inv det slogdet cholesky".split():
            yield case(op, a)
        yield case("solve", a, b)
        yield case("solve_triangular", a, b, upper=True)
        yield case("cholesky_solve", b, torch.linalg.cholesky(a))
    yield case("solve", definite(n(1000), 12).double(), normal(12).double())
    yield case("cross", normal(100000, 3), normal(100000, 3), dim=1)
    yield case("trace", normal(n(500), 500))
    for count, size in [(n(500), 3), (n(30), 16), (1, 64)]:
        yield from decompositions(count, size)


def decompositions(count: int, size: int) -> Iterator[Case]:
    a = normal(count, size, size) / size**0.5
    for op in ("qr", "svd", "eigh"):
        yield case(op, a, parts=True)
    yield case("pinv", a)
    yield case("lstsq", normal(count, size, size - size // 3), normal(count, size, 2))
    yield case("matrix_exp", a)


def large_decompositions(n: Vary) -> Iterator[Case]:
    yield from decompositions(1, n(256))


def spectra(n: Vary) -> Iterator[Case]:
    sound = normal(4, n(24000))
    yield case("spectral_loss", sound, normal(*sound.shape), sizes=(512, 1024, 2048), grad=(0,))
    for shape in [(n(256), 1024), (n(500), 400), (n(8000), 16), (1, 65536), (n(32), 1009)]:
        yield case("rfft", normal(*shape))
    yield case("rfft", normal(n(128), 1024).double())
    yield case("fft", normal(n(128), 1024, 2))
    yield case("irfft", normal(n(256), 513, 2))
    yield case("rfft2", normal(n(32), 64, 64))
    yield case("fft2", normal(256, 256, 2))
    yield case("stft", sound, torch.hann_window(512), n_fft=512, grad=(0,))
    yield case("istft", normal(4, 257, n(188), 2), torch.hann_window(512), n_fft=512, hop_length=128, grad=(0,))
    yield case("mel_spectrogram", sound, n_fft=400, hop_length=160, n_mels=80)
    yield case("mfcc", sound, n_mfcc=13, sample_rate=16000, n_fft=512, hop_length=160, n_mels=40)
    yield case("resample", sound, orig_freq=48000, new_freq=16000)
    yield case("resample", sound, orig_freq=44100, new_freq=16000)


def ported(n: Vary) -> Iterator[Case]:
    x, wide = normal(n(4), 16, 48, 48), normal(n(256), 1024)
    theta = torch.eye(2, 3) + normal(len(x), 2, 3) / 10
    grid = torch.nn.functional.affine_grid(theta, list(x.shape))
    for image, mode in [(x, "bilinear"), (x[:, :3], "bilinear"), (x, "nearest"), (x, "bicubic")]:
        yield case("grid_sample", image, grid, mode=mode, padding_mode="zeros")
    yield case("affine_grid", theta, size=(len(x), 3, 128, 128))
    corners = torch.rand(2000, 2) * 36
    boxes = torch.cat([corners, corners + positive(2000, 2) * 4], 1)
    regions = torch.cat([indices(len(x), 200, 1), boxes[:200]], 1)
    yield case("roi_align", x, regions, output_size=(7, 7), spatial_scale=1.0, sampling_ratio=2, grad=(0,))
    yield case("nms", boxes, normal(2000), iou_threshold=0.5, grad=())
    yield case("unfold", x, kernel_size=(3, 3), padding=(1, 1))
    yield case("fold", normal(len(x), 144, 48 * 48), output_size=(48, 48), kernel_size=(3, 3), padding=(1, 1))
    for mode in ("bilinear", "bicubic"):
        yield case("interpolate", normal(n(2), 3, 256, 256), size=(96, 96), mode=mode, antialias=True)
    yield case("interpolate", normal(1, 3, n(1080), 1920), size=(224, 224), mode="bilinear", antialias=True)
    yield case("einsum", normal(8, 4, 64, 32), normal(8, 4, n(64), 32), equation="bhid,bhjd->bhij")
    yield case("einsum", normal(20000, 3, 3), normal(20000, 3), equation="bij,bj->bi")
    yield case("meshgrid", normal(n(64)), normal(64), normal(64), indexing="ij")
    for a, b, p in [((n(500), 64), (500, 64), 2.0), ((n(200), 20, 3), (20, 3), 2.0), ((n(200), 32), (200, 32), 1.0)]:
        yield case("cdist", normal(*a), normal(*b), p=p)
    yield case("searchsorted", normal(1000).sort().values, normal(n(100000)), grad=())
    for dim in (0, 1):
        yield case("cumprod", 1 + wide / 100, dim=dim)
        yield case("median", wide, dim=dim)
    yield case("median", wide)
    yield case("nonzero", wide.relu(), grad=())
    yield case("masked_select", wide, flags(*wide.shape))
    yield case("weight_norm", normal(n(256), 256, 3), normal(n(256), 1, 1), dim=0)
    yield case("ctc_loss", normal(200, 16, 32), indices(31, 16, 40) + 1, [200] * 16, [n(20)] * 16)
    yield case("LSTM", normal(50, 16, 64), indices(40, 16) + 10, input_size=64, hidden_size=64, bidirectional=True)
    for op in ("jacobian", "hessian"):
        yield case(op, normal(n(16)), normal(12, n(16)))
    yield case("batch_jacobian", normal(n(1000), 8), normal(6, 8))
    for op in ("jvp", "vjp"):
        yield case(op, normal(1000, 32), normal(32, 32), normal(1000, 32))


def distributions(n: Vary) -> Iterator[Case]:
    shape = (n(4096), 8)
    chances = torch.rand(shape) * 0.9 + 0.05
    for op in ("normal", "tanh", "beta"):
        yield case(f"{op}_distribution", *(positive(*shape) for _ in range(4)), chances)
    yield case("uniform_distribution", -chances, chances + 1, chances - 9, chances + 9, chances, grad=range(4))
    yield case("categorical_distribution", normal(*shape), chances, indices(8, shape[0]))
    yield case("bernoulli_distribution", normal(*shape), chances, flags(*shape).float(), grad=(0, 1))
    first, second = definite(shape[0], 8), definite(shape[0], 8)
    yield case("multivariate_distribution", normal(*shape), first, normal(*shape), second, normal(*shape))


FAMILIES = [elementwise, reductions, movement, products, convolutions, images, layers]
FAMILIES += [algebra, large_decompositions, spectra, ported, distributions]


def draw(seed: str) -> Iterator[tuple[str, Case]]:
    def vary(size: int) -> int:
        return size if seed == "0" else max(1, round(size * random.Random(f"{seed} {size}").uniform(0.6, 1.6)))

    for family in FAMILIES:
        torch.manual_seed(0)
        yield from ((family.__name__, row) for row in family(vary))
