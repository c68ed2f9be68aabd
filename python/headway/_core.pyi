from collections.abc import Callable, Sequence
from pathlib import Path

Listener = Callable[[str, str, float | None, int | None, float | None], object]
Keywords = dict[str, object]
Json = str

class Model:
    def kind(self) -> str: ...
    def context(self) -> int: ...
    def generate(
        self,
        prompt: str,
        messages: Sequence[tuple[str, str]] | None,
        tokens: int | None,
        temperature: float | None,
        top_k: int | None,
        top_p: float | None,
        stop: Sequence[str],
        seed: int | None,
        min_p: float | None,
        repetition_penalty: float | None,
        schema: str,
        on_text: Callable[[str], object] | None,
        listener: Listener,
        /,
    ) -> Json: ...
    def translate(
        self,
        texts: Sequence[str],
        beam: int | None,
        length_penalty: float,
        source_prefix: str,
        prefix: str,
        batch: int,
        glossary: Path | None,
        raw: bool,
        listener: Listener,
        /,
    ) -> list[str]: ...
    def score(self, text: str, listener: Listener, /) -> Json: ...
    def evaluate(self, keywords: Keywords, listener: Listener, /) -> Json: ...
    def evaluate_lines(
        self, file: Path, keywords: Keywords, listener: Listener, /
    ) -> list[tuple[int, int, float, str, str]]: ...
    def evaluate_labelled(self, file: Path, keywords: Keywords, listener: Listener, /) -> Json: ...
    def predict(
        self, inputs: Sequence[tuple[Sequence[str], Sequence[str]]], listener: Listener, /
    ) -> Json: ...
    def predict_file(self, file: Path, keywords: Keywords, listener: Listener, /) -> Json: ...

def version() -> str: ...
def run(job: str, keywords: Keywords, listener: Listener, /) -> Json: ...
def import_folder(
    folder: Path, out: Path, overwrite: bool, base: Path | None, listener: Listener, /
) -> Json: ...
def export_folder(
    model: Path, format: str, out: Path, weights: str, overwrite: bool, listener: Listener, /
) -> Json: ...
def score(keywords: Keywords, listener: Listener, /) -> Json: ...
def report(folder: Path, page: Path | None, /) -> tuple[Path, Json]: ...
def load(folder: Path, keywords: Keywords, listener: Listener, /) -> Model: ...
