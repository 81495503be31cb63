#!/usr/bin/env python3
"""Trains the effect in PyTorch to imitate an overdriven amplifier and its loudspeaker.

Writes weights.safetensors, and reference.safetensors with a short signal and PyTorch's output for it.
"""

import torch
from safetensors.torch import save_file
from torch import nn

HIDDEN, CHANNELS, TAPS = 16, 8, 3
DILATIONS = (1, 2, 4, 8, 16, 32)
STEPS = 300


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(1, HIDDEN, batch_first=True)
        self.mix = nn.Linear(HIDDEN, CHANNELS)
        self.layers = nn.ModuleList(nn.Conv1d(CHANNELS, CHANNELS, TAPS, dilation=each) for each in DILATIONS)
        self.head = nn.Linear(CHANNELS, 1)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """[batch, length] to [batch, length]."""
        x = self.mix(self.gru(samples[..., None])[0]).mT
        for layer, dilation in zip(self.layers, DILATIONS, strict=True):
            x = x + torch.tanh(layer(nn.functional.pad(x, ((TAPS - 1) * dilation, 0))))
        return self.head(x.mT)[..., 0]


def amplifier(samples: torch.Tensor) -> torch.Tensor:
    """Clips softly, and then rings like a damped cone."""
    age = torch.arange(31, -1, -1)
    response = torch.exp(-age / 5) * torch.cos(0.3 * age)
    clipped = nn.functional.pad(torch.tanh(6 * samples), (len(age) - 1, 0))
    return nn.functional.conv1d(clipped[:, None], 0.5 * response[None, None] / response.sum())[:, 0]


def chords(count: int, length: int) -> torch.Tensor:
    """Three random tones and a little noise, at random levels."""
    level, pitch, phase = torch.rand(3, count, 3, 1)
    tones = level * torch.sin(0.5 * pitch**2 * torch.arange(length) + 2 * torch.pi * phase)
    return torch.rand(count, 1) * (0.4 * tones.sum(1) + 0.03 * torch.randn(count, length))


def main() -> None:
    torch.manual_seed(1)
    network = Network()
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, STEPS)
    for _ in range(STEPS):
        samples = chords(16, 160)
        optimizer.zero_grad()
        nn.functional.mse_loss(network(samples), amplifier(samples)).backward()
        optimizer.step()
        schedule.step()

    with torch.no_grad():
        samples = chords(5, 200).reshape(1, -1)
        output, wanted = network(samples), amplifier(samples)
    print(f"the error has {(output - wanted).square().sum() / wanted.square().sum():.1%} of the signal's energy")
    save_file(network.state_dict(), "weights.safetensors")
    save_file({"input": samples[0], "output": output[0]}, "reference.safetensors")


if __name__ == "__main__":
    main()
