from collections.abc import Callable, Sequence
from pathlib import Path

Listener = Callable[[str, str, float | None, int | None, float | None], object]

class Model:
    def kind(self) -> str: ...
    def context(self) -> int: ...
    def generate(
        self,
        prompt: str,
        tokens: int,
        temperature: float,
        top_k: int,
        top_p: float,
        stop: Sequence[str],
        seed: int | None,
        on_text: Callable[[str], object] | None,
        /,
    ) -> tuple[str, int, str, int]: ...
    def translate(
        self,
        texts: Sequence[str],
        beam: int,
        length_penalty: float,
        source_prefix: str,
        listener: Listener,
        /,
    ) -> list[str]: ...
    def score(self, text: str, listener: Listener, /) -> tuple[int, int, float, float, float]: ...

def version() -> str: ...
def run(
    command: str,
    files: Sequence[Path],
    out: Path,
    flags: Sequence[bytes],
    listener: Listener,
    /,
) -> str: ...
def load(folder: Path, device: str, threads: int, listener: Listener, /) -> Model: ...
