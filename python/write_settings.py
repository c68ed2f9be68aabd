"""Writes headway/_settings.py, the types of the training settings' keywords, from their table.

Only type checkers need it: the compiled module reads the table itself.
"""

import re
from pathlib import Path

FOLDER = Path(__file__).parent
TABLE = FOLDER.parent / "include" / "headway" / "settings.def"
MODULE = FOLDER / "headway" / "_settings.py"

TYPES = {
    "double": "float",
    "int64_t": "int",
    "std::string": "AnyPath",
    "std::vector<std::string>": "Assignments",
}
HEAD = '''"""Written by python/write_settings.py, from include/headway/settings.def."""

from typing import Literal, TypedDict

from ._keywords import AnyPath, Assignments, Duration


class TrainSettings(TypedDict, total=False):
'''


def type_of(kind: str, facts: str) -> str:
    if choices := re.search(r'\.choices = "(.*?)"', facts):
        return "Literal[" + ", ".join(f'"{choice}"' for choice in choices[1].split()) + "]"
    return "Duration" if '"TIME"' in facts else TYPES[kind]


def module_text() -> str:
    rows = re.findall(r"^HEADWAY_SETTING\((\S+), (\w+),(.*?)\)$", TABLE.read_text(), re.M | re.S)
    return HEAD + "".join(
        f"    {name}: {type_of(kind, rest)} | None\n" for kind, name, rest in rows
    )


if __name__ == "__main__":
    MODULE.write_text(module_text())
