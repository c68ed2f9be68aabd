"""Find, train and run small Transformers on your own text.

    headway.train("book.txt", out="model", time="5m", progress=print)
    print(headway.load("model").generate("It was a dark").text)

Every call releases the GIL. Ctrl-C, or an exception in a callback, stops it; a run is saved
first, and `resume=True` continues it.
"""

from . import _core
from ._model import Model, load
from ._results import (
    CompareResult,
    Entrant,
    Error,
    Event,
    ExportResult,
    FinetuneResult,
    Generation,
    ImportResult,
    InputError,
    LabelledScore,
    LineScore,
    OutputScore,
    Plan,
    Prediction,
    Report,
    Score,
    SearchResult,
    TrainResult,
)
from ._runs import compare, export_model, finetune, import_model, plan, report, score, search, train

__version__ = _core.version()

__all__ = [
    "CompareResult",
    "Entrant",
    "Error",
    "Event",
    "ExportResult",
    "FinetuneResult",
    "Generation",
    "ImportResult",
    "InputError",
    "LabelledScore",
    "LineScore",
    "Model",
    "OutputScore",
    "Plan",
    "Prediction",
    "Report",
    "Score",
    "SearchResult",
    "TrainResult",
    "compare",
    "export_model",
    "finetune",
    "import_model",
    "load",
    "plan",
    "report",
    "score",
    "search",
    "train",
]
