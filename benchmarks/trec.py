"""TREC's six question classes: write them as a table, and score TF-IDF beside the text models.

    python benchmarks/trec.py FOLDER trec.csv

FOLDER holds TREC.train and TREC.test (Li and Roth, 2002), whose lines are `COARSE:fine text`.
"""

import csv
import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline


def read(path):
    lines = (line.split(" ", 1) for line in path.read_text(encoding="latin-1").splitlines())
    return [(text, label.split(":")[0]) for label, text in lines]


def plain(text):
    return "".join(text.casefold().split())


if __name__ == "__main__":
    parts = {part: read(Path(sys.argv[1], f"TREC.{part}")) for part in ("train", "test")}
    with Path(sys.argv[2]).open("w", encoding="utf-8", newline="") as file:
        rows = [(*row, part) for part, own in parts.items() for row in own]
        csv.writer(file).writerows([("text", "label", "split"), *rows])
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", sublinear_tf=True)
    search = GridSearchCV(
        make_pipeline(words, LogisticRegression(max_iter=1000)),
        {"logisticregression__C": [10, 100, 1000]},
        cv=3,
    )
    # As partwhole does, leave out the training questions that the test has too.
    asked = {plain(text) for text, _ in parts["test"]}
    search.fit(*zip(*(row for row in parts["train"] if plain(row[0]) not in asked), strict=True))
    print(f"TF-IDF with logistic regression: {search.score(*zip(*parts['test'], strict=True)):.1%}")
