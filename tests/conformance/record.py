#!/usr/bin/env python3
"""Stores one seed's questions and PyTorch's answers, for the test that needs no PyTorch. See README.md."""

import argparse
import io
import lzma
import tarfile
from pathlib import Path

import torch
from safetensors.torch import save

import cases
import check

DROPPED_BITS = 25  # of float64's 52: an answer moves by under 4e-9 of itself, where the tightest tolerance is 1e-7


def narrowed(question: torch.Tensor) -> torch.Tensor:
    """Questions are drawn in float32, so nothing is lost."""
    return question.float() if question.is_floating_point() else question


def shortened(answer: torch.Tensor, slack: float) -> torch.Tensor:
    """Rounds away the low bits, which would not compress."""
    if not answer.is_floating_point() or slack < 1:
        return answer
    bits = (answer.view(torch.int64) + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS << DROPPED_BITS
    rounded = bits.view(torch.float64)
    return torch.where(answer.isfinite() & rounded.isfinite(), rounded, answer)


def record(seed: str) -> dict[str, bytes]:
    """A case with no answer must be refused. The answers' metadata gives each case's slack."""
    questions: check.Tensors = {}
    answers: check.Tensors = {}
    drawn = cases.draw(seed)
    for name, case in drawn.items():
        given, wanted = check.evaluate(case, torch.float64)
        questions |= {f"{name}/{key}": narrowed(x).contiguous().clone() for key, x in given.items()}
        answers |= {f"{name}/{key}": shortened(x.contiguous(), case.slack).clone() for key, x in (wanted or {}).items()}
    return {
        "questions.safetensors": save(questions, {name: check.describe(case) for name, case in drawn.items()}),
        "answers.safetensors": save(answers, {name: str(case.slack) for name, case in drawn.items()}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    args = parser.parse_args()
    by_position_in_float64 = [{"id": lzma.FILTER_LZMA2, "lc": 1, "lp": 3, "pb": 3}]
    with (
        lzma.open(Path(__file__).with_name("recorded.tar.xz"), "wb", filters=by_position_in_float64) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        for name, contents in record(args.seed).items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


if __name__ == "__main__":
    main()
