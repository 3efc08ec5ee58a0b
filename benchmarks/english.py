"""Edited English for the grammar correction recipe, a paragraph on each line, from three public files.

python benchmarks/english.py --cnn cnn_train_articles.json --squad *-v1.1*.json --tatoeba cmn.txt > english.txt
"""

import argparse
import json
from pathlib import Path

from mass.text.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cnn", type=Path, required=True, help="a JSON object of articles")
    parser.add_argument("--squad", type=Path, nargs="+", required=True, help="their paragraphs are used")
    parser.add_argument("--tatoeba", type=Path, required=True, help="the first column is used")
    args = parser.parse_args()

    paragraphs = list(json.loads(args.cnn.read_bytes()).values())
    for path in args.squad:
        articles = json.loads(path.read_bytes())["data"]
        paragraphs += [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
    paragraphs += [line.split("\t")[0] for line in read_lines(args.tatoeba)]
    print(*paragraphs, sep="\n")


if __name__ == "__main__":
    main()
