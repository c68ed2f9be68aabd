"""A model folder, loaded."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import overload

from . import _core
from ._results import Generation, InputError, Progress, Score, listener_of


def _checked(text: str, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name} has a lone surrogate at position {error.start}") from None
    return text


def _each(texts: str | Iterable[str], name: str) -> list[str]:
    return [_checked(text, name) for text in ([texts] if isinstance(texts, str) else texts)]


class Model:
    """What `load` gives. Several threads may use one, and take turns."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core

    def __repr__(self) -> str:
        return f"<headway.Model kind={self.kind!r} context={self.context}>"

    @property
    def kind(self) -> str:
        return self._core.kind()

    @property
    def context(self) -> int:
        return self._core.context()

    def generate(
        self,
        prompt: str = "",
        *,
        tokens: int = 200,
        temperature: float = 0.8,
        top_k: int = 0,
        top_p: float = 1.0,
        stop: str | Iterable[str] = (),
        seed: int | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Generation:
        """Continues `prompt`. `on_text` gets each piece of text as it appears."""
        if seed is not None and not 0 <= seed < 2**63:
            raise InputError(f"the seed must be from 0 to 2**63 - 1, not {seed}")
        prompt, stops = _checked(prompt, "the prompt"), _each(stop, "a stop string")
        return Generation(
            *self._core.generate(prompt, tokens, temperature, top_k, top_p, stops, seed, on_text)
        )

    # A str is also an Iterable[str], and the first form takes it.
    @overload
    def translate(  # type: ignore[overload-overlap]
        self,
        texts: str,
        *,
        beam: int = ...,
        length_penalty: float = ...,
        source_prefix: str = ...,
        progress: Progress | None = ...,
    ) -> str: ...

    @overload
    def translate(
        self,
        texts: Iterable[str],
        *,
        beam: int = ...,
        length_penalty: float = ...,
        source_prefix: str = ...,
        progress: Progress | None = ...,
    ) -> list[str]: ...

    def translate(
        self,
        texts: str | Iterable[str],
        *,
        beam: int = 4,
        length_penalty: float = 0.6,
        source_prefix: str = "",
        progress: Progress | None = None,
    ) -> str | list[str]:
        """Translates, or with a parser parses, a text or many. A text keeps its lines."""
        outputs = self._core.translate(
            _each(texts, "a text"),
            beam,
            length_penalty,
            _checked(source_prefix, "the source prefix"),
            listener_of(progress),
        )
        return outputs[0] if isinstance(texts, str) else outputs

    def score(self, text: str, *, progress: Progress | None = None) -> Score:
        """How well a language model predicts `text`, as `headway eval` measures it."""
        return Score(*self._core.score(_checked(text, "the text"), listener_of(progress)))


def load(folder: str | os.PathLike[str], *, device: str = "auto", threads: int = 0) -> Model:
    """Loads a model folder. With 0 `threads`, it uses all that the process may."""
    return Model(_core.load(Path(folder), device, threads, listener_of(None)))
