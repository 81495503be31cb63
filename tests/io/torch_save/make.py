"""Writes the files of this folder, which torch_test.cpp reads."""

import argparse
import os
from pathlib import Path

import torch


class Trap:
    """Python's own loader would run a command to make one."""

    def __reduce__(self) -> tuple[object, ...]:
        return (os.system, ("touch trap_was_run",))


def main() -> None:
    here = Path(__file__).parent
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    with torch.no_grad():
        model[0].weight.copy_(torch.arange(6.0).reshape(2, 3))
        model[0].bias.copy_(torch.tensor([-1.0, 1.0]))
    table = torch.arange(12.0).reshape(3, 4)
    views = {"transposed": table.T, "column": table[1:, 2], "expanded": table[0, :2].expand(2, 2), "empty": table[:0]}
    types = [torch.tensor([1, 0, 3]).to(kind) for kind in (torch.float16, torch.bfloat16, torch.int8, torch.bool)]
    nested = {
        "model": model.state_dict(),
        "epoch": 3,
        "rate": 0.5,
        "views": views,
        "types": types,
        "parameter": torch.nn.Parameter(table[2]),
        "arguments": argparse.Namespace(name="run"),
        "trap": Trap(),
    }
    torch.save(model.state_dict(), here / "plain.pt")
    torch.save(nested, here / "nested.pth")
    torch.save(nested, here / "before_1.6.bin", _use_new_zipfile_serialization=False)
    torch.save(model, here / "module.pt")


if __name__ == "__main__":
    main()
