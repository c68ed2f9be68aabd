"""Written by python/write_settings.py, from include/headway/settings.def."""

from typing import Literal, TypedDict

from ._keywords import AnyPath, Assignments, Duration


class TrainSettings(TypedDict, total=False):
    time: Duration | None
    steps: int | None
    epochs: float | None
    tokenizer: AnyPath | None
    vocab: int | None
    context: int | None
    batch: int | None
    batch_tokens: int | None
    accumulate: int | None
    passage: int | None
    precision: Literal["float32", "bfloat16"] | None
    seed: int | None
    optimizer: Literal["adamw", "muon", "adafactor", "lamb", "adagrad", "rowwise", "sgd"] | None
    group: Assignments | None
    lr: float | None
    schedule: Literal["linear", "trapezoid", "cosine", "inverse-root", "primer"] | None
    warmup: int | None
    warmup_share: float | None
    final_lr_share: float | None
    beta1: float | None
    beta2: float | None
    epsilon: float | None
    weight_decay: float | None
    clip: float | None
    muon_iterations: int | None
    valid_every: int | None
    validations: int | None
    patience: int | None
    average: int | None
    checkpoint_every: Duration | None
    lora: int | None
    frozen_weights: Literal["stored", "q8"] | None
