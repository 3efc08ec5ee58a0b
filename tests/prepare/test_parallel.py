import gzip
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from mass import workers
from mass.errors import UserError
from mass.prepare import binarize, source, vocabulary
from mass.prepare.parallel import ParallelText, prepare_parallel
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.store.corpus import Corpus
from mass.store.manifest import Manifest
from mass.text.learn import LEARNERS
from mass.text.lines import read_lines
from mass.text.tokenizer import load_tokenizer
from mass.vocab import Vocab


def sentences(letters, count, seed=0):
    rng = random.Random(letters)
    words = ["".join(rng.choices(letters, k=rng.randint(2, 7))) for _ in range(60)]
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=rng.randint(4, 9))) for _ in range(count)]


EN, DE = sentences("abcdefgh", 200), sentences("stuvwäöü", 200)


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())


def write_pairs(prefix, en, de):
    write(f"{prefix}.en", en)
    write(f"{prefix}.de", de)


def prepare(out="out", splits=("train",), mono=(), limit=None, max_length=1024, truncate=False, **options):
    text = ParallelText(
        ["en", "de"], {split: [Path(split)] for split in splits}, [(k, Path(v)) for k, v in mono], limit
    )
    report = prepare_parallel(text, VocabOptions(**options), Output(Path(out), max_length), truncate=truncate)
    return {corpus.name: corpus for corpus in report.corpora}


def stored(name, folder=Path("out")):
    """The text of a corpus, decoded as a model's output would be."""
    lang = name.rpartition(".")[2]
    vocab, corpus = Vocab.load(folder / f"dict.{lang}.txt"), Corpus.open(folder / name)
    manifest = Manifest.find(folder)
    assert manifest.corpora[name] == vocab.fingerprint
    tokenizer = load_tokenizer(folder, manifest.tokenizers[lang])
    rows = [corpus[index].tolist() for index in range(len(corpus))]
    assert all(row[-1] == vocab.eos and min(row[:-1], default=vocab.unk) >= vocab.unk for row in rows)
    return [tokenizer.decode([vocab.tokens[index] for index in row[:-1]]) for row in rows]


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs("train", EN, DE)
    write_pairs("valid", sentences("abcdefgh", 10, seed=1), sentences("stuvwäöü", 10, seed=1))


@pytest.mark.parametrize("scheme", LEARNERS)
@pytest.mark.parametrize("separate", [False, True])
def test_the_folder_holds_the_text(scheme, separate):
    write_pairs("train", [*EN, "say </s> <mask> <pad> <s> <unk> a@@ ▁"], [*DE, "wut"])
    prepare(splits=["train", "valid"], subwords=scheme, separate=separate)
    assert stored("train.de-en.en") == list(read_lines(Path("train.en")))
    assert stored("train.de-en.de") == [*DE, "wut"]
    assert stored("valid.de-en.de") == list(read_lines(Path("out/raw/valid.de"))) == list(read_lines(Path("valid.de")))
    assert (files("out")["dict.en.txt"] != files("out")["dict.de.txt"]) == separate
    assert not Manifest.find(Path("out")).corpora.keys() & files("out").keys()


def test_fairseq_reads_the_folder_and_its_counts_are_true():
    from fairseq.data.data_utils import load_indexed_dataset
    from fairseq.data.legacy.masked_lm_dictionary import MaskedLMDictionary

    prepare(splits=["train", "valid"])
    dictionary, counts = MaskedLMDictionary.load("out/dict.en.txt"), Counter()
    for lang, lines in ("en", EN), ("de", DE):
        dataset = load_indexed_dataset(f"out/train.de-en.{lang}", dictionary)
        rows = [dataset[index] for index in range(len(dataset))]
        assert [dictionary.string(row, "sentencepiece") for row in rows] == lines
        counts.update(index for row in rows for index in row.tolist())
    assert dictionary.count[5:] == [counts[index] for index in range(5, len(dictionary))]


def test_format_version_2_is_stable():
    write_pairs("train", ["b a b"], ["c"])
    write_pairs("valid", ["a z"], ["c"])
    prepare(splits=["train", "valid"], subwords="space")
    folder = files("out")
    assert folder["dict.en.txt"] == b"c 1\nb 2\na 1\n"
    assert folder["valid.de-en.en.bin"] == b"\7\0\3\0\2\0"
    manifest = json.loads(folder["mass.json"])
    assert list(manifest.pop("corpora")) == ["train.de-en.en", "train.de-en.de", "valid.de-en.en", "valid.de-en.de"]
    tokenizers = {"en": {"subwords": "space"}, "de": {"subwords": "space"}}
    assert manifest == {
        "format_version": 2, "kind": "parallel", "langs": ["en", "de"], "tokenizers": tokenizers, "dataset": None,
        "files": [], "header": [], "text_columns": [], "truncated": {}, "special_tokens": False,
        "context_column_count": 1,
    }  # fmt: skip


def test_pairs_that_are_set_aside_stay_aligned_and_leave_training():
    prepare()
    train = list(zip(stored("train.de-en.en"), stored("train.de-en.de"), strict=True))
    valid = list(zip(read_lines(Path("out/raw/valid.en")), stored("valid.de-en.de"), strict=True))
    assert len(valid) == 10
    assert sorted(train + valid) == sorted(zip(EN, DE, strict=True))


def test_monolingual_text_alone_gets_both_splits():
    write("more.en", ["", *sentences("abcdefgh", 20, seed=2)])
    report = prepare(splits=[], mono=[("en", "train.en"), ("de", "train.de"), ("en", "more.en")])
    assert list(report) == ["train.en", "valid.en", "train.de", "valid.de"]
    assert sorted(stored("train.en") + stored("valid.en")) == sorted(EN + sentences("abcdefgh", 20, seed=2))
    assert (report["train.en"].dropped_blank, report["valid.en"].sentences) == (1, 11)


def test_empty_and_long_training_pairs_are_dropped_and_counted():
    write_pairs("train", ["a", "b", "c", "d d d d", "e e e"], ["v", " ", "x", "y", "z"])
    report = prepare(splits=["train", "valid"], subwords="space", max_length=4)["train.de-en.de"]
    assert (stored("train.de-en.en"), stored("train.de-en.de")) == (["a", "c", "e e e"], ["v", "x", "z"])
    assert (report.dropped_blank, report.dropped_long) == (1, 1)


def test_held_out_lines_are_cut_but_never_dropped(caplog):
    en, de = ["a b c d e", "", "a\rb\u2028c"], ["x", "y", "x y"]
    write_pairs("train", en, de)
    write_pairs("valid", en, de)
    report = prepare(splits=["train", "valid"], subwords="space", max_length=4, truncate=True)
    assert stored("train.de-en.en") == ["a b c", "a b c"]
    assert stored("valid.de-en.en") == ["a b c", "", "a b c"]
    assert list(read_lines(Path("out/raw/valid.en"))) == en
    assert report["valid.de-en.en"].cut == 1
    assert "valid.de-en.en has 1 of its lines cut" in caplog.text


def test_unknown_tokens_and_leaked_lines_are_reported(caplog):
    write("mono.de", ["wut", *DE[:3], "wut"])
    write_pairs("valid", [EN[0].split()[0] + " zzz"] * 3, [DE[7], DE[8], "wut wut"])
    report = prepare(splits=["train", "valid"], mono=[("de", "mono.de")], subwords="space")
    assert "50.0% of the tokens in valid.de-en.en are unknown" in caplog.text
    assert "tokenization" in caplog.text
    sides = [report[f"valid.de-en.{lang}"] for lang in ("en", "de")]
    assert [(side.seen_in_training, side.side_seen_in_training) for side in sides] == [(0, 0), (0, 2)]


def test_the_limit_applies_to_training_files():
    prepare(splits=["train", "valid"], mono=[("de", "train.de")], limit=5)
    assert stored("train.de-en.en") == EN[:5]
    assert sorted(stored("train.de") + stored("valid.de")) == sorted(DE[:5])
    assert len(stored("valid.de-en.en")) == 10


def test_a_small_language_gets_its_share_of_a_joint_vocabulary():
    write("large.en", EN * 50)
    prepare(splits=[], mono=[("en", "large.en"), ("de", "train.de")], size=150)
    tokens = Vocab.load(Path("out/dict.de.txt")).tokens[5:]
    assert 0.4 < sum(token[-1] in "stuvwäöü" for token in tokens) / len(tokens) < 0.6


def test_windows_and_gzip_copies_give_the_same_folder():
    prepare("plain")
    Path("train.de").write_bytes(("\ufeff" + "\r\n".join(DE)).encode())
    Path("train.en.gz").write_bytes(gzip.compress(Path("train.en").read_bytes()))
    Path("train.en").unlink()
    prepare("other")
    assert files("plain") == files("other")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_blocks_and_caches_do_not_show_in_the_result(monkeypatch):
    monkeypatch.setattr(vocabulary, "_SAMPLE_BYTES", 3000)
    monkeypatch.setattr(workers, "_usable_cores", lambda: 1)
    alone = prepare("alone", max_length=9)
    monkeypatch.setattr(workers, "_usable_cores", lambda: 3)
    monkeypatch.setattr(source, "_BLOCK_BYTES", 200)
    monkeypatch.setattr(binarize, "_MOST_CACHED_WORDS", 7)
    assert prepare("shared", max_length=9) == alone
    assert files("alone") == files("shared")


def test_like_reuses_the_tokenizer_and_dictionary():
    prepare("first", splits=["valid", "train"], separate=True)
    write_pairs("train", EN[:20], DE[:20])
    prepare(splits=["train", "valid"], like=Path("first"))
    for name in "dict.en.txt", "dict.de.txt", "sentencepiece.de.model", "valid.de-en.en.bin":
        assert files("out")[name] == files("first")[name]
    assert stored("train.de-en.de") == DE[:20]


@pytest.mark.parametrize("separate", [False, True])
def test_like_serves_a_new_language_only_from_a_joint_vocabulary(separate):
    prepare("first", separate=separate)
    arguments = (
        ParallelText(["ti"], {}, [("ti", Path("train.en"))]),
        VocabOptions(like=Path("first")),
        Output(Path("out")),
    )
    if separate:
        with pytest.raises(UserError, match="none for ti"):
            prepare_parallel(*arguments)
    else:
        prepare_parallel(*arguments)
        assert sorted(stored("train.ti") + stored("valid.ti")) == sorted(EN)
