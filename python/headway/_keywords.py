"""Keyword arguments, in the few plain forms that the compiled module reads."""

import os
from collections.abc import Iterable, Mapping

from ._results import InputError

AnyPath = str | os.PathLike[str]
Files = AnyPath | Iterable[AnyPath]
Names = str | int | Iterable[str | int]
Duration = str | float
"""Seconds, or text such as "90s" or "1h30m"."""
Assignments = str | Iterable[str] | Mapping[str, AnyPath | float]
"""Such as {"width": 256}, or ["width=256"]."""


def _spell(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(int(value) if isinstance(value, bool) else value)


def _plain(keyword: str, value: object) -> object:
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsencode(value)
        if not text or b"\0" in text:
            raise InputError(f"{keyword} is empty, or holds a zero byte")
        return text
    if isinstance(value, Mapping):
        value = [f"{name}={_spell(setting)}" for name, setting in value.items()]
    return [_plain(keyword, one) for one in value] if isinstance(value, Iterable) else value


def plain(keywords: Mapping[str, object]) -> dict[str, object]:
    """Text becomes bytes, as it may be a path. A keyword that is None or False is left out."""
    return {
        name.rstrip("_"): _plain(name, value)
        for name, value in keywords.items()
        if value is not None and value is not False
    }
