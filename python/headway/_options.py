"""The keywords of each call, for type checkers. Each is the flag of the same name."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypedDict

from ._keywords import AnyPath, Assignments, Duration, Files, Names
from ._settings import TrainSettings


class GenerateOptions(TypedDict, total=False):
    tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    stop: str | Iterable[str]
    seed: int | None
    schema: Mapping[str, object] | str | None
    on_text: Callable[[str], object] | None


class InputColumns(TypedDict, total=False):
    task: str | None
    text: Names | None
    choice: Names | None
    encoding: str | None


class Columns(InputColumns, total=False):
    label: str | int | None
    answer: str | int | None


class LabelledEvalOptions(Columns, total=False):
    limit: int | None
    baseline: AnyPath | None
    seed: int | None
    template: AnyPath | None
    shots: int | None
    examples: AnyPath | None
    method: Literal["likelihood", "generate"] | None


class RunOptions(TrainSettings, total=False):
    resume: bool
    overwrite: bool
    valid: Files | None
    set: Assignments | None
    device: str | None
    threads: int | None


class FinetuneOptions(RunOptions, Columns, total=False):
    freeze: Names | None
    learn: Literal["class", "score", "labels"] | None
    arch: AnyPath | None
    tensorboard: AnyPath | None


class DataOptions(RunOptions, total=False):
    text_field: str | Iterable[str] | None
    include: str | Iterable[str] | None
    exclude: str | Iterable[str] | None
    encoding: str | None
    objective: Literal["next", "spans", "masked", "replies"] | None
    source: AnyPath | None
    target: AnyPath | None
    valid_source: AnyPath | None
    valid_target: AnyPath | None
    pairs: AnyPath | None
    trees: AnyPath | None
    normalize: Literal["nfc", "none"] | None
    cache_dir: AnyPath | None


class TrainOptions(DataOptions, total=False):
    arch: AnyPath | None
    from_: AnyPath | None
    tensorboard: AnyPath | None


class CompareOptions(DataOptions, total=False):
    arch: Iterable[AnyPath]
    seeds: int | None
    test: Files | None
    protocol: Literal["ladder", "first-crossing"] | None
    rungs: int | None
    own_settings: bool
    match_parameters: bool
    lr_sweep: bool
    ablate: bool
    change: str | Iterable[str] | None
    scaling: bool
    size: str | Iterable[str] | None


class SearchOptions(DataOptions, total=False):
    arch: AnyPath | None
    for_: Duration | None
    proxy: Duration | None
    space: str | Iterable[str] | None
    parts: Files | None
    seeds: int | None
    method: Literal["evolution", "random"] | None
    random_start: bool
    population: int | None
    tournament: int | None
    hurdles: int | None
    min_parameters: int | None
    max_parameters: int | None
    latency_penalty: float | Iterable[float] | None


class ScoreOptions(TypedDict, total=False):
    baseline: AnyPath | None
    resamples: int | None
    seed: int | None
    lowercase: bool
    tokenize: Literal["13a", "intl", "zh", "char", "none"] | None
    rules: AnyPath | None
    reference_tags: bool
    output_field: str | None
    reference_field: str | None
    encoding: str | None
