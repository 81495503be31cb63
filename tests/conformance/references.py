"""PyTorch's answers to the cases of numerics.py, where they are not one call of a function of the same name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torchaudio
import torchvision
from torch import Tensor, func, linalg
from torch import distributions as D


def joined(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def qr(a: Tensor, parts: bool = False, mode: str = "reduced") -> Tensor:
    q, r = linalg.qr(a, mode)
    return joined(q**2, r**2) if parts else joined(q @ r, q.mT @ q)


def svd(a: Tensor, parts: bool = False, full_matrices: bool = False) -> Tensor:
    u, s, vh = linalg.svd(a, full_matrices)
    return joined(u**2, s, vh**2) if parts else joined(s, a, u.mT @ u, vh @ vh.mT)


def eigh(a: Tensor, parts: bool = False) -> Tensor:
    values, vectors = linalg.eigh((a + a.mT) / 2)
    return joined(values, vectors**2) if parts else joined(values, (a + a.mT) / 2, vectors.mT @ vectors)


def det(a: Tensor) -> Tensor:
    """PyTorch's gradient at a singular matrix is not the determinant's, which the triple product gives."""
    result: Tensor = linalg.cross(a[0], a[1]) @ a[2] if a.shape == (3, 3) else linalg.det(a)
    return result


def network(weight: Tensor, x: Tensor) -> Tensor:
    return (F.linear(x, weight).tanh() * x.sin().sum(-1, True)).softmax(-1)


def energy(weight: Tensor, x: Tensor) -> Tensor:
    return network(weight, x).square().sum(-1)


def compared(p: Any, q: Any, value: Tensor) -> Tensor:
    return joined(p.log_prob(value), p.entropy(), D.kl_divergence(p, q))


def of_two(kind: Any, a: Tensor, b: Tensor, c: Tensor, d: Tensor, value: Tensor) -> Tensor:
    return compared(kind(a, b), kind(c, d), value)


def of_chances(kind: Any, logits: Tensor, probs: Tensor, value: Tensor) -> Tensor:
    return compared(kind(logits=logits), kind(probs.expand_as(logits)), value)


def squashed(a: Tensor, b: Tensor, c: Tensor, d: Tensor, value: Tensor) -> Tensor:
    p, q = D.Normal(a, b), D.Normal(c, d)
    return joined(D.TransformedDistribution(p, D.TanhTransform()).log_prob(value), D.kl_divergence(p, q))


def as_complex(x: Tensor) -> Tensor:
    return torch.complex(x[..., 0], x[..., 1])


def transform(name: str, x: Tensor, **options: Any) -> Tensor:
    y: Tensor = getattr(torch.fft, name)(x if name.startswith("r") else as_complex(x), **options)
    return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y


def stft(x: Tensor, window: Tensor, **options: Any) -> Tensor:
    return torch.stft(x, window=window, win_length=len(window), return_complex=True, **options)


def spectral_loss(x: Tensor, target: Tensor, sizes: tuple[int, ...]) -> Tensor:
    total = torch.zeros((), dtype=x.dtype)
    for n in sizes:
        window = torch.hann_window(n, dtype=x.dtype)
        got, wanted = (stft(signal, window, n_fft=n).abs() + 1e-3 for signal in (x, target))
        total = total + (wanted - got).norm() / wanted.norm() + (wanted.log() - got.log()).abs().mean()
    return total


def windowed(x: Tensor, length: int, periodic: bool) -> Tensor:
    names = ("hann", "hamming", "blackman", "bartlett", "kaiser")
    return x * joined(*(getattr(torch, f"{name}_window")(length, periodic, dtype=x.dtype) for name in names))


MODULES: dict[str, Callable[[Tensor], Tensor]] = {}


def through(x: Tensor, module: Any, **options: Any) -> Tensor:
    """Each module is made once. torchaudio makes its tables in the default type."""
    key = str((module, x.dtype, options))
    if key not in MODULES:
        torch.set_default_dtype(x.dtype)
        MODULES[key] = module(**options)
        torch.set_default_dtype(torch.float32)
    return MODULES[key](x)


def mfcc(x: Tensor, n_mfcc: int, sample_rate: int, log_mels: bool = False, **mel: Any) -> Tensor:
    return through(
        x, torchaudio.transforms.MFCC, sample_rate=sample_rate, n_mfcc=n_mfcc, log_mels=log_mels, melkwargs=mel
    )


def padded(module: torch.nn.Module, x: Tensor, lengths: Tensor) -> Tensor:
    output, state = module(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
    output = torch.nn.utils.rnn.pad_packed_sequence(output, total_length=len(x))[0]
    return joined(output, *(state if isinstance(state, tuple) else [state]))


def lbfgs(start: Tensor, matrix: Tensor, **options: Any) -> Tensor:
    x = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([x], **options)

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = (matrix @ x - 1).square().sum() + (x**4).sum()
        loss.backward()
        return loss

    for _ in range(2):
        optimizer.step(closure)
    return x.detach()


REFERENCES: dict[str, Callable[..., Any]] = {
    **{name: getattr(linalg, name) for name in "solve solve_triangular cholesky inv cross pinv".split()},
    **{name: partial(transform, name) for name in "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2".split()},
    **{function.__name__: function for function in (qr, svd, eigh, det, spectral_loss, windowed, mfcc)},
    "cholesky_solve": lambda b, root: torch.cholesky_solve(b, root.tril()),
    "slogdet": lambda a: joined(*linalg.slogdet(a)),
    "lstsq": lambda a, b: linalg.lstsq(a, b, driver="gelsd").solution,
    "residual": lambda a, b: b,
    "spectral_sum": lambda a: linalg.eigvalsh((a + a.mT) / 2).exp().sum(-1),
    "nuclear_norm": lambda a: linalg.svdvals(a).sum(-1),
    "jacobian": lambda x, weight: func.jacrev(partial(network, weight))(x),
    "batch_jacobian": lambda x, weight: func.vmap(func.jacrev(partial(network, weight)))(x),
    "hessian": lambda x, weight: func.hessian(partial(energy, weight))(x),
    "batch_hessian": lambda x, weight: func.vmap(func.hessian(partial(energy, weight)))(x),
    "jvp": lambda x, weight, v: torch.autograd.functional.jvp(partial(network, weight), x, v, create_graph=True)[1],
    "vjp": lambda x, weight, v: func.vjp(partial(network, weight), x)[1](v),
    "normal_distribution": partial(of_two, D.Normal),
    "uniform_distribution": partial(of_two, D.Uniform),
    "beta_distribution": partial(of_two, D.Beta),
    "multivariate_distribution": partial(of_two, D.MultivariateNormal),
    "categorical_distribution": partial(of_chances, D.Categorical),
    "bernoulli_distribution": partial(of_chances, D.Bernoulli),
    "tanh_distribution": squashed,
    "stft": lambda *xs, **options: torch.view_as_real(stft(*xs, **options)),
    "magnitudes": lambda *xs, **options: stft(*xs, **options).abs(),
    "istft": lambda z, window, **options: torch.istft(as_complex(z), window=window, win_length=len(window), **options),
    "angle": lambda z: as_complex(z).angle(),
    "mel_spectrogram": partial(through, module=torchaudio.transforms.MelSpectrogram),
    "resample": torchaudio.functional.resample,
    "roi_align": torchvision.ops.roi_align,
    "nms": torchvision.ops.nms,
    "einsum": lambda *xs, equation: torch.einsum(equation, *xs),
    "meshgrid": lambda *xs, indexing: torch.stack(torch.meshgrid(*xs, indexing=indexing)),
    "weight_norm": lambda v, g, dim: v * g / torch.norm_except_dim(v, 2, dim),
    "ctc_loss": lambda x, *lists, **options: F.ctc_loss(x.log_softmax(2), *lists, **options),
    "LBFGS": lbfgs,
}
