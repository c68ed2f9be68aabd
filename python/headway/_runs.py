"""The calls that need no loaded model. Their keywords are the commands' flags."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._keywords import AnyPath, Files, plain
from ._options import CompareOptions, FinetuneOptions, ScoreOptions, SearchOptions, TrainOptions
from ._results import (
    CompareResult,
    Entrant,
    ExportResult,
    FinetuneResult,
    ImportResult,
    InputError,
    OutputScore,
    Plan,
    Progress,
    Report,
    SearchResult,
    TrainResult,
    listener_of,
    result_of,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _run(job: str, keywords: Mapping[str, object], progress: Progress | None) -> Any:
    return json.loads(_core.run(job, plain(keywords), listener_of(progress)))


def train(
    files: Files = (),
    *,
    out: AnyPath,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Trains a model on text files, or with `source` and `target` a translator, into `out`.

    Each flag of `headway train` is a keyword: `time="5m"`, `batch_tokens=2048`, `from_="model"`,
    `overwrite=True`, `valid=["a.txt", "b.txt"]` or `set={"width": 256}`.
    """
    details = _run("train", {"files": files, "out": out, **options}, progress)
    return result_of(TrainResult, details, out=Path(out))


def plan(
    files: Files = (), *, progress: Progress | None = None, **options: Unpack[TrainOptions]
) -> Plan:
    """What `train` would do with the same keywords. It trains nothing."""
    return result_of(Plan, _run("plan", {"files": files, **options}, progress))


def finetune(
    model: AnyPath | None = None,
    train: AnyPath | None = None,
    *,
    out: AnyPath,
    progress: Progress | None = None,
    **options: Unpack[FinetuneOptions],
) -> FinetuneResult:
    """Learns the task in the labelled file `train`, from the folder `model` if there is one."""
    if train is None:
        raise TypeError("finetune needs a labelled file; without a model, give it as train=")
    details = _run("finetune", {"from_": model, "files": train, "out": out, **options}, progress)
    return result_of(FinetuneResult, details, out=Path(out), valid_score=details.get("valid_score"))


def compare(
    files: Files = (),
    *,
    out: AnyPath,
    progress: Progress | None = None,
    **options: Unpack[CompareOptions],
) -> CompareResult:
    """Races the architectures in `arch` against the first of them."""
    details = _run("compare", {"files": files, "out": out, **options}, progress)
    entrants = [result_of(Entrant, one) for one in details["results"]]
    return CompareResult(entrants, Path(out, "report.html"), details)


def search(
    kind: Literal["evolve", "par"],
    /,
    files: Files = (),
    *,
    out: AnyPath,
    progress: Progress | None = None,
    **options: Unpack[SearchOptions],
) -> SearchResult:
    """Searches from the seed `arch` for a better architecture."""
    if kind not in ("evolve", "par"):
        raise InputError(f"a search is 'evolve' or 'par', not {kind!r}")
    details = _run(kind, {"files": files, "out": out, **options}, progress)
    return result_of(
        SearchResult, details, best=Path(out, "best.arch"), report=Path(out, "report.html")
    )


def import_model(
    folder: AnyPath,
    *,
    out: AnyPath,
    overwrite: bool = False,
    base: AnyPath | None = None,
    progress: Progress | None = None,
) -> ImportResult:
    """Makes a model of a Hugging Face folder, or of a PEFT adapter and its `base`."""
    if "" in (folder, out, base):  # as a Path, it would be the current folder
        raise InputError("the name of a folder is empty")
    text = _core.import_folder(
        Path(folder),
        Path(out),
        overwrite,
        None if base is None else Path(base),
        listener_of(progress),
    )
    return result_of(ImportResult, json.loads(text), out=Path(out))


def export_model(
    model: AnyPath,
    *,
    format: Literal["hf", "peft", "gguf"],
    out: AnyPath,
    weights: Literal["f32", "bf16", "q8", "q4"] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ExportResult:
    """Writes a model for transformers, PEFT, or llama.cpp and Ollama."""
    if "" in (model, out):
        raise InputError("a path is empty")
    text = _core.export_folder(
        Path(model), format, Path(out), weights or "", overwrite, listener_of(progress)
    )
    details = json.loads(text)
    return ExportResult([Path(name) for name in details["files"]], details)


def score(
    metric: Literal["bleu", "chrf", "brackets"],
    output: AnyPath,
    *,
    reference: Files,
    progress: Progress | None = None,
    **options: Unpack[ScoreOptions],
) -> OutputScore:
    """Scores the translations or trees in the file `output` against those in `reference`."""
    keywords = plain({"metric": metric, "output": output, "reference": reference, **options})
    return result_of(OutputScore, json.loads(_core.score(keywords, listener_of(progress))))


def report(folder: AnyPath, *, out: AnyPath | None = None) -> Report:
    """Draws the race, search or training run in `folder`, by default as its report.html."""
    page, text = _core.report(Path(folder), None if out is None else Path(out))
    return Report(page, json.loads(text))
