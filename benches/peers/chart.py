#!/usr/bin/env python3
"""Draws docs/performance.svg from the tables of docs/performance.md that start the sections named below."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
PANELS = {
    "Training": "A training step, beside PyTorch",
    "ONNX models": "Inference on one thread, beside ONNX Runtime",
    "One sample at a time": "One sample a call, beside RTNeural",
}


def ratios(page: str, heading: str) -> dict[str, float]:
    """The first cell of each row of a section's first table, and its first ratio."""
    blocks = page.split(f"\n## {heading}\n")[1].split("\n\n")
    table = next(block for block in blocks if block.startswith("|"))
    rows = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]
    return {row[0]: next(float(cell[:-1]) for cell in row[1:] if cell.endswith("x")) for row in rows}


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.size": 9, "text.parse_math": False})
    figure, panels = plt.subplots(1, len(PANELS), figsize=(11, 3), layout="constrained")
    for panel, (heading, title) in zip(panels, PANELS.items(), strict=True):
        found = ratios(page, heading)
        colors = ["#2a6f97" if ratio >= 1 else "#c8553d" for ratio in found.values()]
        bars = panel.barh(list(found), [ratio - 1 for ratio in found.values()], left=1, color=colors)
        panel.bar_label(bars, [f"{ratio:.3g}x" for ratio in found.values()], padding=3)
        panel.set(title=title, xscale="log", xlim=(0.3, 3 * max(found.values())), xticks=[])
        panel.minorticks_off()
        panel.axvline(1, color="black", linewidth=0.8)
        panel.invert_yaxis()
        panel.spines[:].set_visible(False)
        panel.tick_params(length=0)
    figure.supxlabel("How many times as fast Weft is, on a logarithmic scale. Left of the line, it is slower.", size=9)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
