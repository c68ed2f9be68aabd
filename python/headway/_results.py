"""What calls report, return and raise."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar


class Error(Exception):
    """A failure that is not the caller's mistake: a full disk, a diverged run."""


class InputError(Error, ValueError):
    """A mistake in a setting, a file, an architecture or a model folder."""


@dataclass(frozen=True)
class Event:
    """Something that has happened during a call. `print` shows it as a line of text."""

    kind: str
    """One of "note", "warning", "validation" and, up to ten times a second, "progress"."""
    text: str
    done: float | None
    """The share of the work."""
    step: int | None
    loss: float | None

    def __str__(self) -> str:
        return self.text


Progress = Callable[[Event], object]


def _warn(event: Event) -> None:
    if event.kind == "warning":
        warnings.warn(event.text, stacklevel=1)


def listener_of(progress: Progress | None) -> Callable[..., object]:
    """Without a callback, warnings become Python's, and other events are dropped."""
    tell = _warn if progress is None else progress
    return lambda *parts: tell(Event(*parts))


Result = TypeVar("Result")


def result_of(result: type[Result], details: Mapping[str, Any], **others: object) -> Result:
    """Fills the fields of a dataclass from a command's JSON, and from `others`."""
    known = {**details, "details": details, **others}
    names = [one.name for one in fields(result)]  # type: ignore[arg-type]
    return result(**{name: known[name] for name in names})


@dataclass(frozen=True)
class LineScore:
    line: int
    """From 1. For a record, where it starts."""
    bytes: int
    bits_per_byte: float
    text: str
    source: str = ""
    """Of a pair, whose target is the text."""


@dataclass(frozen=True)
class TrainResult:
    out: Path
    steps: int
    tokens: int
    parameters: int
    train_seconds: float
    total_seconds: float
    valid_loss: float
    valid_bits_per_byte: float
    details: dict[str, Any] = field(repr=False)
    """All that the command prints with --json."""


@dataclass(frozen=True)
class FinetuneResult:
    out: Path
    steps: int
    parameters: int
    train_seconds: float
    total_seconds: float
    valid_loss: float
    valid_score: float | None
    """The task's first metric, as a percentage. Chats have none."""
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Plan:
    architecture: str
    settings: dict[str, float | str]
    """The architecture's, such as its width."""
    vocab: int
    context: int
    parameters: int
    planned_memory_bytes: int
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class ImportResult:
    out: Path
    kind: str
    parameters: int
    context: int
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class ExportResult:
    files: list[Path]
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Report:
    page: Path
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Entrant:
    """One architecture in a race. A figure that is not known is None."""

    arch: str
    bits_per_byte: float | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    verdict: str | None


@dataclass(frozen=True)
class CompareResult:
    results: list[Entrant]
    report: Path
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class SearchResult:
    best: Path
    """An architecture file, which `train` takes as `arch`."""
    candidates: int
    failed: int
    speedup: float | None
    verdict: str
    report: Path
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Generation:
    text: str
    """What follows the prompt."""
    tokens: int
    finish_reason: str
    seed: int
    details: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Score:
    tokens: int
    bytes: int
    loss: float
    """Nats per token."""
    perplexity: float
    bits_per_byte: float
    bleu: float | None = None
    """Of a translator's own outputs."""


@dataclass(frozen=True)
class LabelledScore:
    examples: int
    metrics: dict[str, float]
    """Percentages, by name. The first matters most."""
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Prediction:
    prediction: str
    """A label, a choice, an answer, a score, or several labels."""
    probability: float
    """NaN for a score."""
    score: float | None = None
    labels: list[str] | None = field(default=None, compare=False)
    """Of several, one by one."""
    probabilities: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """Of each of the model's labels."""

    def __str__(self) -> str:
        return self.prediction


@dataclass(frozen=True)
class OutputScore:
    score: float
    signature: str
    details: dict[str, Any] = field(repr=False)
