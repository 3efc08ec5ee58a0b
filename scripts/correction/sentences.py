"""Raw English to distinct sentences, one per line, tokenized as JFLEG is."""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nltk.tokenize import NLTKWordTokenizer

from mass.errors import UserError
from mass.text.lines import read_lines
from mass.text.sentences import split_sentences

MOST_WORDS = 50


def sentences(path: Path) -> Iterator[str]:
    """Headings and fragments are left out: they would teach the model that they are correct."""
    tokenizer, seen = NLTKWordTokenizer(), set()
    for line in read_lines(path):
        for sentence in split_sentences(line.replace("’", "'")):
            words = ['"' if word in ("``", "''") else word for word in tokenizer.tokenize(sentence)]
            is_whole = sentence[0].isupper() and sentence[-1] in ".?!" and words.count('"') % 2 == 0
            if is_whole and len(words) <= MOST_WORDS and hash(sentence) not in seen:
                seen.add(hash(sentence))
                yield " ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--limit", type=int)
    args = parser.parse_args()
    try:
        sys.stdout.buffer.writelines(f"{text}\n".encode() for text in islice(sentences(args.text), args.limit))
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
