"""Two JSON objects, of articles and of their highlights, as .story files: 900 to train on and the rest to test.

python benchmarks/stories.py cnn_train_articles.json cnn_train_human_responses.json FOLDER
"""

import json
import sys
from pathlib import Path

TRAINING_STORIES = 900


def main(articles_file: Path, highlights_file: Path, folder: Path) -> None:
    articles, highlights = (json.loads(path.read_bytes()) for path in (articles_file, highlights_file))
    for number, (name, article) in enumerate(sorted(articles.items())):
        path = folder / ("train" if number < TRAINING_STORIES else "test") / f"{name}.story"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n@highlight\n\n".join([article, *highlights[name].split("\n")]), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
