"""Training, racing and searching. Their keywords are the commands' flags."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._results import (
    CompareResult,
    Entrant,
    InputError,
    Progress,
    SearchResult,
    TrainResult,
    listener_of,
)

AnyPath = str | os.PathLike[str]
Files = AnyPath | Iterable[AnyPath]
Scalar = AnyPath | float
Flag = Scalar | Iterable[Scalar] | Mapping[str, Scalar] | None


def _spell(value: Scalar) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(int(value) if isinstance(value, bool) else value)


def _words_of(keyword: str, value: Flag) -> Iterator[str]:
    flag = "--" + keyword.rstrip("_").replace("_", "-")
    if value is None or value is False:
        return
    if value is True:
        yield flag
        return
    if isinstance(value, Mapping):
        texts = [f"{name}={_spell(setting)}" for name, setting in value.items()]
    elif isinstance(value, Iterable) and not isinstance(value, str):
        texts = [_spell(one) for one in value]
    else:
        texts = [_spell(value)]
    for text in texts:
        if not text or "\0" in text:
            raise InputError(f"{keyword} cannot be {text!r}")
        yield f"{flag}={text}"


def _run(
    command: str, files: Files, out: AnyPath, flags: Mapping[str, Flag], progress: Progress | None
) -> dict[str, Any]:
    names = [files] if isinstance(files, str | os.PathLike) else list(files)
    if "" in (out, *names):  # as a Path, it would be the current folder
        raise InputError("the name of a file or folder is empty")
    words = [os.fsencode(word) for name, value in flags.items() for word in _words_of(name, value)]
    paths = [Path(name) for name in names]
    details: dict[str, Any] = json.loads(
        _core.run(command, paths, Path(out), words, listener_of(progress))
    )
    return details


def _fields_for(result: type, details: Mapping[str, Any]) -> dict[str, Any]:
    return {one.name: details[one.name] for one in fields(result) if one.name in details}


def train(
    files: Files = (),
    *,
    out: AnyPath,
    arch: AnyPath | None = None,
    time: str | float | None = None,
    steps: int | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    **flags: Flag,
) -> TrainResult:
    """Trains a model on text files, or with `source` and `target` a translator, into `out`.

    Any other flag of `headway train` is a keyword: `batch_tokens=2048`, `from_="model"`,
    `overwrite=True`, `valid=["a.txt", "b.txt"]` or `set={"width": 256}`.
    """
    flags.update(arch=arch, time=time, steps=steps, resume=resume)
    details = _run("train", files, out, flags, progress)
    return TrainResult(**_fields_for(TrainResult, details | {"out": Path(out)}), details=details)


def compare(
    files: Files = (),
    *,
    out: AnyPath,
    arch: Iterable[AnyPath] = (),
    time: str | float | None = None,
    seeds: int | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    **flags: Flag,
) -> CompareResult:
    """Races architectures against the first of them. Other flags are keywords, as for `train`."""
    flags.update(arch=arch, time=time, seeds=seeds, resume=resume)
    details = _run("compare", files, out, flags, progress)
    entrants = [Entrant(**_fields_for(Entrant, one)) for one in details["results"]]
    return CompareResult(entrants, Path(out, "report.html"), details)


def search(
    kind: Literal["evolve", "par"],
    /,
    files: Files = (),
    *,
    out: AnyPath,
    arch: AnyPath | None = None,
    time: str | float | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    **flags: Flag,
) -> SearchResult:
    """Searches from the seed `arch` for a better one. Other flags are keywords, as for `train`."""
    if kind not in ("evolve", "par"):
        raise InputError(f"a search is 'evolve' or 'par', not {kind!r}")
    flags.update(arch=arch, time=time, resume=resume)
    details = _run(kind, files, out, flags, progress)
    paths = {"best": Path(out, "best.arch"), "report": Path(out, "report.html")}
    return SearchResult(**_fields_for(SearchResult, details | paths), details=details)
