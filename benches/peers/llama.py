#!/usr/bin/env python3
"""Checks the example `llama` against transformers and PEFT, on the published weights.

    llama.py BUILD_FOLDER TEXT_FILE

It downloads HuggingFaceTB/SmolLM2-135M-Instruct from Hugging Face, and trains adapters on the text.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download

from published import TEXTS, Check, run

QUESTION = "What is a loom, and who invented it?"


@torch.inference_mode()
def checks(llama: Path, text: Path, adapters: Path) -> Iterator[Check]:
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["model.safetensors", "*.json"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    as_published = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")  # transformers 5 joins the digits
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    chat = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True)

    def ids_of(*words: str | Path) -> list[int]:
        return [int(word) for word in run(llama, "--ids", *words).split()]

    def shortfall(reference: Any, *options: str | Path) -> float:
        """The most that the reference's score of a token of ours lies below its best."""
        ours = ids_of("--tokens=40", *options, folder, QUESTION)
        scores = reference(torch.tensor([chat["input_ids"] + ours])).logits[0, -len(ours) - 1 : -1]
        return float((scores.amax(1) - scores[range(len(ours)), ours]).max())

    for sample in [*TEXTS, "".join(random.Random(1).choices("".join(TEXTS[:5]), k=500))]:
        ours = ids_of("--raw", "--tokens=0", "--", folder, sample)
        yield f"the {len(ours)} ids of {sample[:24]!r}", ours == as_published.encode(sample).ids
    for kind, allowed in {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.5, "8bit": 0.5, "4bit": 4}.items():
        found = shortfall(model, "--type", kind)
        yield f"{kind}: each token's score is within {found:.3f} of the best", found <= allowed
    run(llama, "--adapter", adapters, "--train", text, "--steps=30", folder)
    yield "the adapters change the answer", shortfall(model, "--adapter", adapters) > 0
    found = shortfall(peft.PeftModel.from_pretrained(model, adapters), "--adapter", adapters)
    yield f"with them in PEFT, each score is within {found:.3f} of the best", found <= 1e-3


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("text", type=Path)
    args = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as work:
        for words, passed in checks(args.build / "examples/llama/llama", args.text, Path(work)):
            print("ok    " if passed else "FAILED", words, flush=True)
            failed |= not passed
    return failed


if __name__ == "__main__":
    sys.exit(main())
