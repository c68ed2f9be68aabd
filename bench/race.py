"""Runs Headway's benchmarks, each beside its peer, and prints Markdown tables."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import baseline
import classifying
import counting
import grid
import public_models
import quality
import ranks
import searching
import serving
import smollm
import steps
import teaching
import translating
from entrants import SHAPES

Part = Callable[[argparse.Namespace], None]

PARTS: dict[str, Part] = {name: partial(steps.race_shape, name) for name in SHAPES}
PARTS |= {"presets": steps.race_presets, "inlined": steps.race_inlined}
PARTS |= {"translator": steps.race_translator, "generate": steps.race_generating}
PARTS |= {"ranks": ranks.race_ranks}
PARTS |= {"gpt2": public_models.race_gpt2, "t5": public_models.race_t5}
PARTS |= {"serving": serving.measure}
PARTS |= {f"smollm-{size.lower()}": partial(smollm.race_smollm, size) for size in ("135M", "360M")}
PARTS |= {"teaching-speed": teaching.race_speed, "teaching-quality": teaching.race_quality}
PARTS |= {"classifier": classifying.race_from_nothing, "minilm": classifying.tune_minilm}
PARTS |= {"translation": translating.race_quality}
ON_BOOKS: dict[str, Part] = {
    "default": steps.race_default,
    "first-token": steps.time_first_token,
    "baseline": baseline.tune,
    "quality": quality.race_quality,
    "counting": counting.race_counting,
    "grid-20s": partial(grid.check_sizing, 20),
    "grid-3m": partial(grid.check_sizing, 180),
    "search-nothing": searching.search_for_nothing,
    "search-vanilla": searching.search_from_vanilla,
    "search-primitives": searching.search_primitives,
    "search-code": partial(searching.search_from_default, "Code"),
    "search-dna": partial(searching.search_from_default, "DNA"),
}


def main() -> None:
    parts = PARTS | ON_BOOKS
    data = Path(__file__).parents[2] / "shared" / "data"
    books, lines = data / "books", data / "wmt14" / "newstest2014.filtered.en"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headway", help="the program")
    parser.add_argument("--only", action="append", choices=parts, help="repeatable [all]")
    parser.add_argument("--rounds", type=int, default=11, choices=range(2, 1000), metavar="N")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--books", type=Path, default=books, help="a folder of train.txt.gz, valid.txt and test.txt"
    )
    parser.add_argument("--lines", type=Path, default=lines, help="English, for T5 to translate")
    parser.add_argument(
        "--code", type=Path, default=Path("/usr/lib/python3.11"), help="Python files"
    )
    prose = data / "wikitext2" / "wiki.test.raw"
    parser.add_argument("--prose", type=Path, default=prose, help="English, for SmolLM2 to read")
    squad = data / "squad" / "dev-v1.1.json.gz"
    parser.add_argument("--squad", type=Path, default=squad, help="SQuAD's JSON, gzipped")
    parser.add_argument("--sst2", type=Path, default=data / "sst2", help="train.tsv.gz and dev.tsv")
    parser.add_argument("--multi30k", type=Path, default=data / "multi30k", help="its folder")
    parser.add_argument(
        "--budget", action="append", help="of a translator; repeatable [2m, 6m, 15m]"
    )
    genome = Path("/usr/share/doc/bowtie/examples/genomes/NC_008253.fna.gz")
    parser.add_argument("--dna", type=Path, default=genome, help="one genome, as gzipped FASTA")
    parser.add_argument("--seeds", type=int, default=3, help="for counting and the classifiers")
    parser.add_argument(
        "--earlier", help="an earlier release's program, for counting and translation"
    )
    parser.add_argument("--minutes", type=float, default=60, help="of each search on real text")
    options = parser.parse_args()

    for name in options.only or parts:
        if name in ON_BOOKS and not options.books.is_dir():
            print(f"Skipped {name}: there is no {options.books}; see --books\n")
        else:
            parts[name](options)


if __name__ == "__main__":
    main()
