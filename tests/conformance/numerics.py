"""The cases of linear algebra, derivatives, distributions, spectra, and the ops that ported models ask for."""

import random
from collections.abc import Iterator, Sequence

import torch

from drawing import INF, NAN, Attrs, Case, case, coin, flags, indices, ints, normal, positive


def with_values(values: Sequence[float], rows: int = 0, symmetric: bool = False) -> torch.Tensor:
    """Two random matrices with these singular values, or eigenvalues."""
    left = torch.linalg.qr(normal(2, rows or len(values), len(values))).Q
    right = left if symmetric else torch.linalg.qr(normal(2, len(values), len(values))).Q
    matrices: torch.Tensor = left * torch.tensor(values) @ right.mT
    return (matrices + matrices.mT) / 2 if symmetric else matrices


def spread(count: int, rows: int = 0, symmetric: bool = False) -> torch.Tensor:
    return with_values(torch.linspace(0.5, 2, count).tolist(), rows, symmetric)


def algebra() -> Iterator[Case]:
    for n in (1, random.randint(3, 7), random.randint(9, 14)):
        a, definite = spread(n), spread(n, symmetric=True)
        yield case("solve", a, normal(2, n, 3))
        yield case("solve", a, normal(n))
        for op in "inv det slogdet matrix_exp".split():
            yield case(op, a)
        yield case("cholesky", definite, upper=coin())
        yield case("cholesky_solve", normal(n, 2), torch.linalg.cholesky(definite))
        yield case("eigh", definite, parts=True, slack=10)
    many = torch.cat([spread(4) for _ in range(19)])
    yield case("solve", many, normal(38, 4))
    yield case("solve", many[0], normal(3, 2, 4, 5))
    for upper in (True, False):
        for left in (True, False):
            a, b = normal(2, 5, 5) / 3 + 2 * torch.eye(5), normal(5, 3) if left else normal(3, 5)
            yield case("solve_triangular", a, b, upper=upper, left=left, unitriangular=coin())
    yield case("cross", normal(4, 3, 1), normal(1, 3, 5), dim=1)
    yield case("trace", normal(4, 6))
    yield case("matrix_exp", normal(3, 3) * 4, slack=10)
    for a in (spread(4, 7), spread(3, 6).mT, spread(5)):
        yield case("qr", a, parts=True)
        yield case("svd", a, parts=True, slack=10)
        yield case("qr", a, mode="complete", grad=())
        yield case("svd", a, full_matrices=True, grad=())
        yield case("pinv", a)
        yield case("lstsq", a, normal(2, a.shape[1], 2))
    yield from hard_matrices()


def hard_matrices() -> Iterator[Case]:
    """An error in a solution grows with the condition number, and an error in what is multiplied back does not."""
    values = [1, 0.3, 0.1, 1e-2, 1e-3]
    yield case("solve", with_values(values), normal(2, 5, 1), slack=100)
    yield case("cholesky", with_values(values, symmetric=True), slack=30)
    yield case("slogdet", with_values(values), slack=30)
    worse = with_values([1, 1e-2, 1e-4, 1e-6])
    yield case("residual", worse, worse @ normal(2, 4, 2), grad=())
    deficient = (indices(5, 6, 2) @ indices(5, 2, 4)).float()
    for a in (worse, deficient, with_values([2, 2, 2, 1], 6), torch.zeros(3, 2)):
        yield case("qr", a, grad=())
        yield case("svd", a, grad=())
    yield case("pinv", deficient, rtol=1e-5, grad=())
    for a in (with_values([2, 2, 2, -1, -1], symmetric=True), torch.eye(4)):
        yield case("eigh", a, grad=())
        yield case("spectral_sum", a)
        yield case("nuclear_norm", a)
    singular = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]]
    yield case("det", singular)
    yield case("slogdet", singular, grad=())
    yield case("inv", singular, refused=True)
    yield case("solve", [[0.0, 1.0], [1.0, 0.0]], [2.0, 3.0])  # it needs a pivot
    yield case("cholesky", [[1.0, 2.0], [2.0, 1.0]], refused=True)
    yield case("solve", normal(3, 4), normal(3), refused=True)


def derivatives() -> Iterator[Case]:
    n, a, b = ints(3, 2, 5)
    x, weight = normal(n, a), normal(b, a)
    for op in ("jacobian", "batch_jacobian", "batch_hessian"):
        yield case(op, x, weight)
    yield case("hessian", x[0], weight)
    yield case("jvp", x, weight, normal(n, a))
    yield case("vjp", x, weight, normal(n, b))


def distributions() -> Iterator[Case]:
    n, k = ints(2, 3, 6)
    chances = torch.rand(n, k) * 0.9 + 0.05
    yield case("normal_distribution", normal(n, 1), positive(k), normal(k), positive(n, k), normal(2, n, k))
    yield case("tanh_distribution", normal(n, k), positive(k), normal(k), positive(n, k), normal(n, k).tanh())
    yield case(
        "uniform_distribution", -positive(k), positive(n, k) + 1, normal(k) - 9, normal(k) + 9, chances, grad=range(4)
    )
    yield case("beta_distribution", positive(n, k), positive(k), positive(k), positive(n, 1), chances)
    yield case("beta_distribution", *(positive(k) * 20 for _ in range(4)), chances, slack=10)
    yield case("categorical_distribution", normal(n, k) * 3, positive(k), indices(k, 2, n))
    yield case("categorical_distribution", [0.0, -INF, 1.0], [0.5, 0.2, 0.3], [0, 1, 2], grad=())
    yield case("bernoulli_distribution", normal(n, k) * 3, chances, flags(n, k).float(), grad=(0, 1))
    first, second = spread(k, symmetric=True), spread(k, symmetric=True)[0]
    yield case("multivariate_distribution", normal(2, k), first, normal(k), second, normal(n, 1, k))
    yield case("normal_distribution", normal(2), [1.0, 0.0], normal(2), positive(2), normal(2), refused=True)
    yield case("categorical_distribution", [0.0, NAN], [0.5, 0.5], [0], refused=True)


def spectra() -> Iterator[Case]:
    smooth = random.choice([12, 30, 48, 60, 90, 100])
    for n in (1, 2, 2 ** random.randint(2, 8), smooth, random.choice([7, 13, 31, 61]), random.choice([67, 127, 211])):
        norm = random.choice(["backward", "ortho", "forward"])
        yield case(random.choice(["fft", "ifft"]), normal(2, n, 2), norm=norm)
        yield case("rfft", normal(random.choice([1, 3]), n), norm=norm)
        yield case("irfft", normal(2, n // 2 + 1, 2), n=n, norm=norm)
    yield case("rfft", normal(35, 18))
    yield case("fft", normal(5, 3, 2), n=8, dim=0)
    yield case("rfft", normal(2, 9, 3), n=6, dim=1)
    yield case("irfft", normal(6, 3, 2), dim=0)
    for op in ("fft2", "ifft2", "irfft2"):
        yield case(op, normal(2, *ints(2, 2, 9), 2))
    yield case("rfft2", normal(2, *ints(2, 2, 9)), s=(5, 6), norm="ortho")
    yield case("rfft", normal(2, 0), refused=True)
    yield case("angle", normal(9, 2))
    for length in (1, *ints(2, 2, 30)):
        yield case("windowed", normal(5 * length), length=length, periodic=coin())
    x, window = normal(2, random.randint(70, 120)), torch.hann_window(32)
    yield case("stft", x, window, n_fft=32)
    yield case("stft", x[0], positive(12), n_fft=17, hop_length=5, center=False, normalized=True, onesided=False)
    yield case("magnitudes", x, window, n_fft=40, hop_length=11, pad_mode="constant")
    yield case("magnitudes", torch.zeros(1, 64), window, n_fft=32)  # silence has a gradient of 0
    yield case("spectral_loss", x, normal(*x.shape), sizes=(16, 30), grad=(0,), slack=10)
    yield case("istft", normal(2, 17, 7, 2), window + 0.1, n_fft=32, hop_length=8)
    yield case("istft", normal(8, 9, 2), positive(12), n_fft=15, hop_length=4, normalized=True, length=30)
    yield case("istft", normal(17, 7, 2), window, n_fft=32, hop_length=32, refused=True)
    yield case("mel_spectrogram", x, n_fft=48, n_mels=6)
    mel: Attrs = dict(sample_rate=8000, n_fft=64, win_length=50, hop_length=20, n_mels=8, f_min=60.0, f_max=3800.0)
    yield case("mel_spectrogram", x, power=1.0, norm="slaney", mel_scale="slaney", **mel)
    yield case("mfcc", x, n_mfcc=5, **mel)
    yield case("mfcc", x, n_mfcc=8, log_mels=True, center=False, **mel)
    yield case("mfcc", torch.zeros(80), n_mfcc=5, **mel)
    yield case("resample", x, orig_freq=48000, new_freq=16000)
    yield case("resample", x, orig_freq=random.randint(1, 6), new_freq=7)
    yield case("resample", x[0], orig_freq=44100, new_freq=16000, resampling_method="sinc_interp_kaiser")


def warping() -> Iterator[Case]:
    x, volume = normal(2, 3, *ints(2, 4, 7)), normal(1, 2, 3, 4, 5)
    for padding in ("zeros", "border", "reflection"):
        for mode in ("nearest", "bilinear", "bicubic"):
            yield case("grid_sample", x, normal(2, 4, 5, 2), mode=mode, padding_mode=padding, align_corners=coin())
        grid = normal(1, 2, 3, 4, 3)
        yield case("grid_sample", volume, grid, mode="bilinear", padding_mode=padding, align_corners=coin())
    yield case("affine_grid", normal(2, 2, 3), size=(2, 1, *ints(2, 2, 6)), align_corners=coin())
    yield case("affine_grid", normal(1, 3, 4), size=(1, 1, 2, 3, 4), align_corners=coin())
    corners = torch.rand(5, 2) * 12 - 2
    boxes = torch.cat([indices(2, 5, 1), corners, corners + positive(5, 2) * 3], 1)
    for ratio in (-1, 2):
        options: Attrs = dict(output_size=ints(2, 1, 4), spatial_scale=0.5, sampling_ratio=ratio, aligned=coin())
        yield case("roi_align", x, boxes, grad=(0,), **options)
    for _ in range(2):
        options = dict(kernel_size=ints(2, 1, 2), dilation=ints(2, 1, 2), padding=ints(2, 0, 1), stride=ints(2, 1, 3))
        yield case("unfold", x, **options)
        yield case("fold", normal(*torch.nn.functional.unfold(x, **options).shape), output_size=x.shape[2:], **options)


def ported() -> Iterator[Case]:
    yield from warping()
    sizes = dict(zip("bijkl", ints(5, 2, 5), strict=True)) | {".": 2}
    for equation in "bij,bjk->bik ij,jk ii bii->ib ij->ji i,j->ij ...ij,...jk->...ik bi,ijk,bk->bj bijk,bl->l".split():
        terms = equation.split("->")[0].replace("...", "..").split(",")
        yield case("einsum", *(normal(*(sizes[letter] for letter in term)) for term in terms), equation=equation)
    yield case("einsum", normal(2, 3), normal(4, 2), equation="ij,jk", refused=True)
    for indexing in ("ij", "xy"):
        yield case("meshgrid", normal(2), normal(3), normal(4), indexing=indexing)
    points = normal(2, 5, 3)
    for p in (1.0, 2.0, 3.0):
        yield case("cdist", points, normal(4, 3), p=p)
    yield case("cdist", normal(30, 4), normal(7, 4), p=2.0, slack=10)
    yield case("cdist", points, points, p=2.0)
    x = normal(*ints(3, 3, 6))
    for dim in (0, 1, -1):
        yield case("cumprod", x, dim=dim)
        yield case("median", x, dim=dim, keepdim=coin())
    yield case("cumprod", [2.0, 0.0, -3.0, 0.0, 5.0], dim=0)
    yield case("median", x)
    yield case("median", [3.0, 1.0, 1.0, 0.0])
    for right in (True, False):
        yield case("searchsorted", indices(6, 9).sort().values.float(), indices(8, 3, 4) - 1.0, right=right, grad=())
        yield case("searchsorted", x.sort().values, normal(*x.shape[:2], 7), right=right, grad=())
    yield case("nonzero", x.relu(), grad=())
    yield case("nonzero", torch.zeros(3), grad=())
    yield case("masked_select", x, flags(*x.shape[1:]))
    corners = torch.rand(40, 2) * 5
    yield case("nms", torch.cat([corners, corners + positive(40, 2)], 1), normal(40), iou_threshold=0.2, grad=())
    yield case("weight_norm", x, normal(1, x.shape[1], 1), dim=1)
    scores, targets = normal(12, 3, 5), indices(4, 3, 5)
    yield case("ctc_loss", scores, targets + 1, [12, 9, 4], [5, 3, 0])
    yield case("ctc_loss", scores, targets.flatten()[:9], [12, 9, 6], [4, 3, 2], blank=4, reduction="none")
    yield case("ctc_loss", scores, targets + 1, [12, 2, 12], [5, 4, 1], zero_infinity=True)
    yield case("ctc_loss", scores, targets + 5, [12, 12, 12], [5, 5, 5], refused=True)
