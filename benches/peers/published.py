#!/usr/bin/env python3
"""Checks the examples' GPT-2 and ResNet-18 against transformers and timm, on the published weights.

    published.py BUILD_FOLDER JPEG [JPEG ...]

It downloads openai-community/gpt2 and timm/resnet18.a1_in1k from Hugging Face.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

TOLERANCE = 1e-4  # of the largest logit
TEXTS = [
    "Ça va très bien, señor Müller? Zażółć gęślą jaźń. Nai\u0308ve",
    "🙂 a family: 👨\u200d👩\u200d👧\u200d👦, a flag: 🇳🇿!",
    "   runs    of  spaces   \t\ttabs\n\n\nand lines \n  ",
    "It's they'll I'VE 1234567 3.14 ½ Ⅷ 日本語のテキスト مرحبا",
    "a\u00a0b\u2003 c\u180e d\u0085e\x1f f<|endoftext|> g",
    "=" * 300 + "a" * 301,
]
Check = tuple[str, bool]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command).decode()


def compare_logits(name: str, path: Path, wanted: torch.Tensor) -> Check:
    error = float((torch.from_numpy(np.load(path)) - wanted).abs().max() / wanted.abs().max())
    return f"{name}: the logits differ by {error:.1e} of the largest", error <= TOLERANCE


@torch.inference_mode()
def checks(build: Path, pictures: list[Path], work: Path) -> Iterator[Check]:
    folder = snapshot_download("openai-community/gpt2", allow_patterns=["model.safetensors", "*.json"])
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    language = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    vision = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(vision))
    images = torch.stack([prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in pictures])
    ids = torch.tensor(tokenizer.encode(" ".join(TEXTS[:4])))

    save_file({"ids": ids, "images": images}, work / "in.safetensors")
    run(build / "benches/weft_published", folder, weights, work)
    yield compare_logits("GPT-2", work / "gpt2_logits.npy", language(ids[None]).logits[0])
    yield compare_logits("ResNet-18", work / "resnet_logits.npy", vision(images))
    for path, scores in zip(pictures, vision(images), strict=True):
        printed = run(build / "examples/fine_tune/fine_tune", weights, path)
        five = [int(number) for number in re.findall(r"class (\d+)", printed)]
        yield f"{path.name}, {Image.open(path).size}: the top five are {five}", five == scores.topk(5).indices.tolist()
    vision.load_state_dict(load_file(work / "trained.safetensors"), strict=True)
    yield compare_logits("ResNet-18, trained and saved by Weft", work / "trained_logits.npy", vision(images))

    gpt2 = build / "examples/gpt2/gpt2"
    shuffled = "".join(random.Random(1).choices("".join(TEXTS[:5]), k=500))
    for text in [*TEXTS, shuffled]:
        ours = [int(word) for word in run(gpt2, "--ids", "--tokens=0", "--", folder, text).split()]
        yield f"the {len(ours)} ids of {text[:24]!r}", ours == tokenizer.encode(text)
    prompt = "The café's owner looked up 🙂 and said,"
    greedy = language.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=30, do_sample=False)
    for options in [], ["--no-cache"]:
        text = run(gpt2, "--tokens=30", *options, folder, prompt)
        yield f"greedy text {options}: {text!r}", text == tokenizer.decode(greedy[0]) + "\n"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    args = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as work:
        for words, passed in checks(args.build, args.pictures, Path(work)):
            print("ok    " if passed else "FAILED", words, flush=True)
            failed |= not passed
    return failed


if __name__ == "__main__":
    sys.exit(main())
