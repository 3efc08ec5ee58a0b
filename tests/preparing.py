"""Running `mass prepare` in this process, and reading back what it stored."""

from pathlib import Path

import pytest

from mass.cli import main
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder


class Preparer:
    """Works in the current directory. `printed` is the output of the last command."""

    def __init__(self, capsys):
        self._capsys, self._count, self.printed = capsys, 0, ""

    def run(self, *arguments):
        try:
            main([*arguments[0].split(), *map(str, arguments[1:])])
        finally:
            self.printed = "".join(self._capsys.readouterr())
        return self.printed

    def __call__(self, command, *more):
        self._count += 1
        scheme = [] if "--like" in command or "--subwords" in command else ["--subwords=space"]
        self.run(f"prepare {command}", *more, *scheme, f"--out=out{self._count}")
        return DataFolder(Path(f"out{self._count}"))

    def get_error(self, command, *more):
        with pytest.raises(SystemExit):
            self(command, *more)
        assert not Path(f"out{self._count}").exists()
        return self.printed


def write_files(texts):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def decode_corpus(data, corpus, lang=ANY_LANGUAGE):
    vocab, tokenizer = data.vocab(lang), data.tokenizer(lang)
    return [tokenizer.decode([vocab.tokens[i] for i in corpus[index][:-1]]) for index in range(len(corpus))]


def read_lines(data, split="train", lang=ANY_LANGUAGE):
    return decode_corpus(data, data.monolingual(split, lang), lang)


def read_pairs(data, split="train"):
    sides = zip(data.parallel(split, *data.direction()), data.direction(), strict=True)
    return list(zip(*(decode_corpus(data, corpus, lang) for corpus, lang in sides), strict=True))


def read_records(data, split="train"):
    """Return the first text and the sorted labels of each record."""
    names = data.labels()
    sets = data.label_sets(split, names)
    texts = decode_corpus(data, data.texts(split)[0])
    return [(text, *sorted(names[i] for i in sets[index])) for index, text in enumerate(texts)]


@pytest.fixture(name="prepare")
def prepare_fixture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Preparer(capsys)
