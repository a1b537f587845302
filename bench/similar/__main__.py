"""Precision and recall of `similar` on pairs.tsv: python -m bench.similar [MODEL_OR_FOLDER]

The pairs are model-written and model-labelled. Two titles are alike if one article could carry either.
"""

import asyncio
import csv
import sys
from pathlib import Path

from semel_processors.guards.embeddings import Embeddings
from semel_processors.guards.model import SentenceModel
from semel_processors.guards.similar import MODEL
from semel_processors.guards.words import KeyWords

ALIKE, UNLIKE = ("reworded", "paraphrase"), ("hard", "unrelated")


async def main(name=MODEL):
    with Path(__file__).with_name("pairs.tsv").open(encoding="utf-8") as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    model = SentenceModel(name)
    methods = {f"words, {shared} shared": KeyWords(shared) for shared in (2, 3)}
    methods |= {f"embeddings, {threshold}": Embeddings(model, threshold) for threshold in (0.85, 0.75)}
    print("| method | pairs | precision | recall |", " | ".join(ALIKE + UNLIKE), "|\n" + "|---" * 8 + "|")
    for label, method in methods.items():
        stopped = [pair for pair in pairs if await method.closest(pair["second"], [pair["first"]])]
        for language in ("all", "en", "de", "en-de"):
            print(f"| {label} | {language} |", " | ".join(scores(stopped, pairs, language)), "|")


def scores(stopped, pairs, language):
    def count(among, *kinds):
        return sum(pair["kind"] in kinds and language in ("all", pair["language"]) for pair in among)

    right = count(stopped, *ALIKE)
    for whole in count(stopped, *ALIKE, *UNLIKE), count(pairs, *ALIKE):
        yield f"{right / whole:.2f}" if whole else "-"
    for kind in ALIKE + UNLIKE:
        yield f"{count(stopped, kind)}/{count(pairs, kind)}"


asyncio.run(main(*sys.argv[1:]))
