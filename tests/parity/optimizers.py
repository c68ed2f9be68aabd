"""The optimisers that PyTorch lacks in the papers' form, each for one tensor."""

import torch


def rms(x):
    return x.square().mean().sqrt()


class Lamb:
    def __init__(self, weight, rate):
        self.weight, self.rate = weight, rate
        self.mean = self.square = 0

    @torch.no_grad()
    def step(self):
        self.mean = 0.9 * self.mean + 0.1 * self.weight.grad
        self.square = 0.999 * self.square + 0.001 * self.weight.grad**2
        direction = self.mean / (self.square.sqrt() + 1e-6)
        size, length = self.weight.norm().clamp(max=10), direction.norm()
        self.weight -= self.rate * direction * (size / (length + 1e-6) if size * length else 1)


class Adafactor:
    def __init__(self, weight, rate):
        self.weight, self.rate = weight, rate
        self.steps = self.rows = self.columns = self.square = 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        beta = 1 - self.steps**-0.8
        square = self.weight.grad**2 + 1e-30
        if self.weight.dim() == 2 and min(self.weight.shape) >= 128:
            self.rows = beta * self.rows + (1 - beta) * square.mean(1)
            self.columns = beta * self.columns + (1 - beta) * square.mean(0)
            self.square = torch.outer(self.rows, self.columns) / self.rows.mean()
        else:
            self.square = beta * self.square + (1 - beta) * square
        direction = self.weight.grad / self.square.sqrt()
        direction /= rms(direction).clamp(min=1)
        self.weight -= self.rate * rms(self.weight).clamp(min=1e-3) * direction


class Muon:
    """With the `fast` preset's momentum, decay and three iterations."""

    def __init__(self, weight, rate):
        self.weight, self.rate = weight, rate
        self.mean = 0

    @torch.no_grad()
    def step(self):
        self.mean = 0.9 * self.mean + 0.1 * self.weight.grad
        x = 0.1 * self.weight.grad + 0.9 * self.mean
        # Through the singular values, where Headway multiplies matrices.
        left, values, right = torch.linalg.svd(x / x.norm(), full_matrices=False)
        for _ in range(3):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        inputs, outputs = self.weight.shape
        self.weight *= 1 - 0.05 * self.rate
        self.weight -= self.rate * max(1, outputs / inputs) ** 0.5 * (left * values) @ right


class Rowwise:
    """`token` is one token's share of the gradient. A sparse table changes only where used."""

    def __init__(self, weight, rate, decay, sparse):
        self.weight, self.rate, self.decay, self.sparse = weight, rate, decay, sparse
        self.total = torch.zeros(len(weight), 1, dtype=weight.dtype)
        self.token = None

    @torch.no_grad()
    def step(self):
        square = self.weight.grad.square().mean(1, keepdim=True)
        unused = (square == 0) & self.sparse
        self.total = torch.where(unused, self.total, 0.95 * self.total + square)
        self.weight -= self.decay * self.weight * ~unused
        self.weight -= self.rate * self.weight.grad / (self.total.sqrt() + 0.1 * self.token)
