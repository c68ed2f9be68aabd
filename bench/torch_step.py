"""Times PyTorch's training step for a preset, and prints the result as JSON.

Each variant runs in a process of its own, to measure its memory.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch_fast
import torch_gpt2
from torch_primer import PrimerEz
from torch_translator import Translator

WARMUP_STEPS = 3
RATE = 1e-3

Step = Callable[[torch.Tensor, torch.Tensor, float], None]


def peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def trainer_for(options: argparse.Namespace) -> torch_fast.Trainer | torch_gpt2.Trainer:
    if options.arch == "fast":
        return torch_fast.Trainer(options)
    if options.arch == "primer-ez":
        return torch_gpt2.Trainer(options, PrimerEz(options))
    model = torch_gpt2.Gpt2(options, True) if options.arch == "gpt2" else Translator(options)
    return torch_gpt2.Trainer(options, model)


def captured_step(options: argparse.Namespace, trainer: torch_gpt2.Trainer) -> Step:
    """The optimiser and the clipping too, which `reduce-overhead` leaves outside its graphs."""
    shape = (2, options.batch, options.context)
    tokens, targets = torch.randint(options.vocab, shape, device="cuda")
    for group in trainer.optimizer.param_groups:
        group["capturable"] = True
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARMUP_STEPS):
            trainer.step(tokens, targets, RATE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        trainer.step(tokens, targets, RATE)

    def step(new_tokens: torch.Tensor, new_targets: torch.Tensor, _rate: float) -> None:
        tokens.copy_(new_tokens)
        targets.copy_(new_targets)
        graph.replay()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("depth", "heads", "width", "context", "batch", "vocab", "steps", "threads"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("hidden", "bigram_rows"):
        parser.add_argument(f"--{name}", type=int, help="for the presets that have it")
    parser.add_argument(
        "--arch", choices=["gpt2", "fast", "primer-ez", "transformer"], required=True
    )
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--mode", help="torch.compile's")
    parser.add_argument("--captured", action="store_true", help="as one CUDA graph, on a GPU")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    trainer = trainer_for(options)
    step: Step = trainer.step
    started = time.perf_counter()
    if options.captured and options.device == "cuda":
        assert isinstance(trainer, torch_gpt2.Trainer)
        step = captured_step(options, trainer)
    capture_seconds = time.perf_counter() - started

    def timed_step() -> float:
        start = time.perf_counter()
        shape = (2, options.batch, options.context)
        tokens, targets = torch.randint(options.vocab, shape, device=options.device)
        step(tokens, targets, RATE)
        if options.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    # One round for each line of input, so that rounds can alternate with no compiling between.
    warmup: list[float] = []
    for _ in sys.stdin:
        warmup = warmup or [timed_step() for _ in range(WARMUP_STEPS)]
        step_seconds = statistics.median(timed_step() for _ in range(options.steps))
        result = {
            "step_seconds": step_seconds,
            "compile_seconds": capture_seconds + max(warmup[0] - step_seconds, 0),
            "peak_memory_bytes": peak_memory(),
            "parameters": sum(weight.numel() for weight in trainer.weights),
            "device": f"PyTorch {torch.__version__}",
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
