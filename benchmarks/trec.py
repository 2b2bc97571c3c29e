"""TREC's six question classes, written as a table.

    python benchmarks/trec.py FOLDER trec.csv

FOLDER holds TREC.train and TREC.test (Li and Roth, 2002), whose lines are `COARSE:fine text`.
"""

import csv
import sys
from pathlib import Path


def read(path):
    lines = (line.split(" ", 1) for line in path.read_text(encoding="latin-1").splitlines())
    return [(text, label.split(":")[0]) for label, text in lines]


if __name__ == "__main__":
    parts = {part: read(Path(sys.argv[1], f"TREC.{part}")) for part in ("train", "test")}
    with Path(sys.argv[2]).open("w", encoding="utf-8", newline="") as file:
        rows = [(*row, part) for part, own in parts.items() for row in own]
        csv.writer(file).writerows([("text", "label", "split"), *rows])
