"""A model folder, loaded."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, overload

from . import _core
from ._keywords import AnyPath, Assignments, Files, plain
from ._options import GenerateOptions, InputColumns, LabelledEvalOptions
from ._results import (
    Generation,
    InputError,
    LabelledScore,
    LineScore,
    Prediction,
    Progress,
    Score,
    listener_of,
    result_of,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


def _turn(message: Mapping[str, str]) -> tuple[str, str]:
    if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
        raise TypeError(f"a message is a dict with a 'role' and a 'content', not {message!r:.60}")
    return _checked(message["role"], "a role"), _checked(message["content"], "a message")


def _predictions(text: str) -> list[Prediction]:
    found = json.loads(text)["predictions"]
    return [
        Prediction(**one | ({"probability": math.nan} if "score" in one else {})) for one in found
    ]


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

    def generate(self, prompt: str = "", **options: Unpack[GenerateOptions]) -> Generation:
        """Continues `prompt`. `on_text` gets each piece of text as it appears.

        What is left out is as an imported model's folder gave it, or else 200 tokens at a
        temperature of 0.8, drawn from the whole vocabulary.
        """
        return self._write(_checked(prompt, "the prompt"), None, **options)

    def chat(
        self, messages: str | Iterable[Mapping[str, str]], **options: Unpack[GenerateOptions]
    ) -> Generation:
        """Replies to a text, or to messages that each have a "role" and a "content"."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return self._write("", [_turn(message) for message in messages], **options)

    def _write(
        self,
        prompt: str,
        messages: list[tuple[str, str]] | None,
        /,
        *,
        tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        stop: str | Iterable[str] = (),
        seed: int | None = None,
        schema: Mapping[str, object] | str | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Generation:
        if seed is not None and not 0 <= seed < 2**63:
            raise InputError(f"the seed must be from 0 to 2**63 - 1, not {seed}")
        text = self._core.generate(
            prompt,
            messages,
            tokens,
            temperature,
            top_k,
            top_p,
            _each(stop, "a stop string"),
            seed,
            min_p,
            repetition_penalty,
            "" if schema is None else schema if isinstance(schema, str) else json.dumps(schema),
            on_text,
            listener_of(None),
        )
        return result_of(Generation, json.loads(text))

    # A str is also an Iterable[str], and the first form takes it.
    @overload
    def translate(  # type: ignore[overload-overlap]
        self,
        texts: str,
        *,
        beam: int | None = ...,
        length_penalty: float = ...,
        source_prefix: str = ...,
        prefix: str = ...,
        batch: int = ...,
        glossary: AnyPath | None = ...,
        raw: bool = ...,
        progress: Progress | None = ...,
    ) -> str: ...

    @overload
    def translate(
        self,
        texts: Iterable[str],
        *,
        beam: int | None = ...,
        length_penalty: float = ...,
        source_prefix: str = ...,
        prefix: str = ...,
        batch: int = ...,
        glossary: AnyPath | None = ...,
        raw: bool = ...,
        progress: Progress | None = ...,
    ) -> list[str]: ...

    def translate(
        self,
        texts: str | Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float = 0.6,
        source_prefix: str = "",
        prefix: str = "",
        batch: int = 32,
        glossary: AnyPath | None = None,
        raw: bool = False,
        progress: Progress | None = None,
    ) -> str | list[str]:
        """Translates, or with a parser parses, a text or many. A text keeps its lines."""
        outputs = self._core.translate(
            _each(texts, "a text"),
            beam,
            length_penalty,
            _checked(source_prefix, "the source prefix"),
            _checked(prefix, "the prefix"),
            batch,
            None if glossary is None else Path(glossary),
            raw,
            listener_of(progress),
        )
        return outputs[0] if isinstance(texts, str) else outputs

    def score(self, text: str, *, progress: Progress | None = None) -> Score:
        """How well a language model predicts `text`, as `headway eval` measures it."""
        found = self._core.score(_checked(text, "the text"), listener_of(progress))
        return result_of(Score, json.loads(found), bleu=None)

    def evaluate(
        self,
        files: Files,
        *,
        text_field: str | Iterable[str] = (),
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        encoding: str | None = None,
        stride: int | None = None,
        batch: int | None = None,
        progress: Progress | None = None,
    ) -> Score:
        """Scores the model on text files or folders, or a translator on pairs."""
        given = plain({"files": files, "text_field": text_field, "stride": stride, "batch": batch})
        given |= plain({"include": include, "exclude": exclude, "encoding": encoding})
        details = json.loads(self._core.evaluate(given, listener_of(progress)))
        return result_of(Score, details, bleu=details.get("bleu"))

    def evaluate_lines(
        self,
        file: AnyPath,
        *,
        text_field: str | Iterable[str] = (),
        encoding: str | None = None,
        progress: Progress | None = None,
    ) -> list[LineScore]:
        """Scores each line, record or pair of a file from a fresh start."""
        given = plain({"text_field": text_field, "encoding": encoding})
        rows = self._core.evaluate_lines(Path(file), given, listener_of(progress))
        return [LineScore(*row) for row in rows]

    def evaluate_labelled(
        self,
        file: AnyPath,
        *,
        progress: Progress | None = None,
        **options: Unpack[LabelledEvalOptions],
    ) -> LabelledScore:
        """Scores a fine-tuned model, or a language model with a prompt, on a labelled file."""
        text = self._core.evaluate_labelled(Path(file), plain(options), listener_of(progress))
        details = json.loads(text)
        metrics = {name: metric["value"] for name, metric in details["metrics"].items()}
        return result_of(LabelledScore, details, metrics=metrics)

    def predict(
        self,
        inputs: Iterable[str | Sequence[str]],
        *,
        choices: Iterable[Sequence[str]] | None = None,
        progress: Progress | None = None,
    ) -> list[Prediction]:
        """A fine-tuned model's label, choice or answer for each input.

        An input is a text, or a tuple such as (question, passage). `choices` has a list for each.
        """
        if isinstance(inputs, str):
            raise TypeError("predict takes a list of inputs; for a file, use predict_file")
        texts = [_each(one, "a text") for one in inputs]
        offered = [[]] * len(texts) if choices is None else [_each(c, "a choice") for c in choices]
        if len(offered) != len(texts):
            raise InputError(f"there are {len(texts)} inputs, and choices for {len(offered)}")
        pairs = list(zip(texts, offered, strict=True))
        return _predictions(self._core.predict(pairs, listener_of(progress)))

    def predict_file(
        self, file: AnyPath, *, progress: Progress | None = None, **columns: Unpack[InputColumns]
    ) -> list[Prediction]:
        """The same for each row of a file."""
        text = self._core.predict_file(Path(file), plain(columns), listener_of(progress))
        return _predictions(text)


def load(
    folder: AnyPath,
    *,
    device: str = "auto",
    threads: int = 0,
    set: Assignments = (),
    context: int | None = None,
    cache_dir: AnyPath | None = None,
    weights: str | None = None,
) -> Model:
    """Loads a model folder. With 0 `threads`, it uses all that the process may.

    `weights` is "f32", "bf16", "q8" or "q4". By default they are held as they are stored.
    """
    keywords = plain(
        {
            "device": device,
            "threads": threads,
            "set": set,
            "context": context,
            "cache_dir": cache_dir,
            "weights": weights,
        }
    )
    return Model(_core.load(Path(folder), keywords, listener_of(None)))
