"""From a graph to the units of a text, and the choice among them."""

import gzip
import pickle
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from harness import SAMPLE

from mass.cli import main
from mass.concepts import match
from mass.concepts.graph import Graph
from mass.concepts.marks import Units, eligible
from mass.concepts.schedule import Schedule
from mass.concepts.select import select_units
from mass.concepts.stored import open_spans
from mass.concepts.triples import read_links
from mass.concepts.words import Speller
from mass.errors import UserError
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.objectives.select import text_ids
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, FrameSpec
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.text.pipeline import BYTE_SYMBOLS
from mass.vocab import Vocab

CHAIN = [("food", "fruit"), ("fruit", "apple"), ("apple", "tree")]
ICE_CREAM = {"ice": 1, "cream": 2, "ice cream": 3, "yo-yo": 1, "café": 2}


def mass(*words):
    main([str(word) for word in words])


def links(tmp_path, text, name="graph.txt", **options):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return list(read_links(tmp_path / name, options.pop("lang", "en"), **options))


def assertion(start, end):
    return f'/a/[/r/IsA/,{start}/,{end}/]\t/r/IsA\t{start}\t{end}\t{{"weight": 2.0}}\n'


@pytest.mark.parametrize("name", ["assertions.csv", "assertions.csv.gz"])
def test_assertions_give_the_terms_of_one_language(tmp_path, name):
    ends = [("/c/en/Ice_cream/n", "/c/en/food"), ("/c/fr/chat", "/c/en/cat"), ("/c/en/cat", "http://example.org/cat")]
    text = "".join(assertion(*pair) for pair in [*ends, ("/c/enm/cat", "/c/en/cat"), ("/c/fr/été/n/x", "/c/fr/an")])
    assert links(tmp_path, text, name) == [("ice cream", "food")]
    assert links(tmp_path, text, name, lang="fr") == [("été", "an")]


@pytest.mark.parametrize(
    "text",
    [
        "IsA\tice cream\tfood\t1.5\nAtLocation\tcat\thome\t1\n",
        "\ufeff\r\nIce_Cream\tIsA\tfood\t\r\n\t\t\t\r\ncat\tAtLocation\thome\t\r\n",
        "ice cream\tin\tfood\ncat\tin\thome",
        '"ice cream","IsA","food"\ncat, PartOf, home\n',
        "ID;SUBJECT;RELATION;OBJECT\n1;ice cream;is;food\n2;cat;at;home\n",
        "/r/IsA\t/c/en/ice_cream/n\t/c/en/food\n/r/IsA\t/c/fr/a\t/c/fr/b\n/r/HasA\t/c/en/cat\t/c/en/home\n",
        '"/a/[,]",/r/IsA,/c/en/ice_cream,/c/en/food,{}\n"/a/[,,]",/r/IsA,/c/en/cat,/c/en/home,{}\n',
        "ice cream\tfood\ncat\thome\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert links(tmp_path, text) == [("ice cream", "food"), ("cat", "home")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("ice cream\n", "line 1: expected a relation"),
        ("a\tis\tb\nc\tat\td\n", "--columns"),
        ("a\tb\t1\nc\tb\t2\n", "--columns"),
        ("IsA\ta\tb\nIsA\tc\n", "line 2: expected 3 fields"),
        ('IsA,a,b\nIsA,"c,d\n', "line 2: a quote"),
        (assertion("/c/en/a", "/c/en/b") + "/a/[/r/IsA\t/r/", "line 2: an assertion has 5"),
    ],
)
def test_a_bad_graph_is_explained(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        links(tmp_path, text)


def test_degrees_count_distinct_neighbours_and_ties_fall_alphabetically():
    graph = Graph.of([*CHAIN, ("fruit", "food"), ("food", "food"), ("alone", "alone")])
    assert dict(zip(graph.names, graph.degrees(), strict=True)) == {"apple": 2, "food": 1, "fruit": 2, "tree": 1}

    def basic(*limits):
        return [graph.names[index] for index in graph.basic(np.array([5, 9, 9, 9]), *limits)]

    assert basic(4, 4, 3) == ["apple", "fruit", "food"]
    assert basic(3, 5, 3) == ["fruit", "food"]


@pytest.mark.parametrize(("hops", "last", "stages"), [(1, 4, [1, 2, 3, 4]), (2, 4, [1, 2, 2, 3]), (1, 3, [1, 2, 3, 3])])
def test_stages_widen_by_hops(hops, last, stages):
    graph = Graph.of(CHAIN)
    found = dict(zip(graph.names, graph.first_stages(np.array([1]), hops, last), strict=True))
    assert [found[name] for name in ("food", "fruit", "apple", "tree")] == stages


def marked(tokens, scheme):
    """The tokens of two sentences, with their marks."""
    sentences = [sentence.split() for sentence in tokens.split("|")]
    vocab = Vocab.of(Counter(token for sentence in sentences for token in sentence if token != "<unk>"))
    corpus = Corpus.of(map(vocab.encode, sentences))
    ((marks, _),) = match.mark_corpus(corpus, Speller(vocab, {"subwords": scheme}), ICE_CREAM, 4, workers=1)
    return [vocab.tokens[index] for index in corpus.ids], marks.ids.astype(np.int64)


def texts(tokens, marks, stage):
    return [" ".join(tokens[start:stop]) for start, stop in zip(*eligible(marks, stage), strict=True)]


SPACE, ACCENT = BYTE_SYMBOLS[32], "".join(BYTE_SYMBOLS[byte] for byte in "é".encode())


@pytest.mark.parametrize(
    ("scheme", "tokens", "units"),
    [
        ("wordpiece", "Ice cre ##am n ##ice ice ##d", ["Ice", "Ice cre ##am", "cre ##am"]),
        ("wordpiece", "ice | cream ice <unk> cream", ["ice", "cream", "ice", "cream"]),
        ("wordpiece", "yo - yo cafe", ["yo - yo", "cafe"]),  # a vocabulary without accents
        (
            "sentencepiece",
            "▁ ice ▁cream . ▁( yo - yo ) ▁cafe ▁Café",
            ["▁ ice", "▁ ice ▁cream", "▁cream", "yo - yo", "▁Café"],
        ),
        ("subword-nmt", "ice cre@@ am. n@@ ice", ["ice", "ice cre@@ am.", "cre@@ am."]),
        ("published", f"ice {SPACE}caf {ACCENT} {SPACE}n ice", ["ice", f"{SPACE}caf {ACCENT}"]),
    ],
)
def test_matches_nest_and_keep_to_words_and_sentences(scheme, tokens, units):
    assert texts(*marked(tokens, scheme), stage=3) == units


def test_the_last_stage_adds_every_other_word_and_a_cut_unit_is_lost():
    tokens, marks = marked("so ##me ice cre ##am", "wordpiece")
    assert [texts(tokens, marks, stage) for stage in (1, 2)] == [["ice"], ["ice", "cre ##am"]]
    assert texts(tokens, marks, 4) == ["so ##me", "ice", "ice cre ##am", "cre ##am"]
    assert texts(tokens[1:4], marks[1:4], 4) == ["ice"]


def test_counts_overlap_and_do_not_depend_on_blocks(letters, monkeypatch):
    corpus, speller = Corpus.of([letters.encode("AAAAAB")] * 5), Speller(letters, None)
    names = ["a", "a a", "a a a a", "a a a a a", "b a"]
    for block in (1000, 7, 10):
        monkeypatch.setattr(match, "_BLOCK_TOKENS", block)
        counts, words = match.count_concepts(corpus, speller, names, workers=1)
        assert (counts.tolist(), words) == ([25, 20, 10, 0, 0], 30)
    assert pickle.loads(pickle.dumps(match.Matcher([b"b"])))(speller.words(corpus[0])).firsts.tolist() == [5]


def test_each_unit_is_chosen_by_itself():
    """20 tokens, and units of 1, 2 and 3: the chance is 1/2. One time in eight none is chosen, and then any one."""
    units, rng = Units(np.array([0, 2, 5]), np.array([1, 4, 8])), np.random.default_rng(0)
    chosen = Counter(tuple(select_units(units, 0.15 * 20, rng).at) for _ in range(6000))
    assert len(chosen) == 7
    for at, count in chosen.items():
        alone = at in [(0,), (2, 3), (5, 6, 7)]
        assert count / 6000 == pytest.approx(1 / 8 + alone / 24, abs=0.015)
    assert select_units(Units(np.zeros(0, int), np.zeros(0, int)), 3, rng) is None


def test_overlapping_units_share_a_draw_with_the_first_of_them():
    units, rng = Units(np.array([0, 0, 1]), np.array([1, 2, 2])), np.random.default_rng(0)
    choices = [select_units(units, 99, rng) for _ in range(900)]
    assert {tuple(at) for at, _ in choices} == {(0, 1)}
    assert max(draws.max() for _, draws in choices) == 1
    assert np.mean([draws[0] == draws[1] for _, draws in choices]) == pytest.approx(1 / 3, abs=0.05)


def test_phases_follow_the_updates_or_fit_the_nearest_limit():
    updates = [0, 99_999, 100_000, 499_999, 500_000, 999_999]
    for schedule in (Schedule(), Schedule(max_update=1_000_000), Schedule(max_epoch=4, updates_per_epoch=250_000)):
        assert [schedule.stage(count, 4) for count in updates] == [0, 0, 1, 4, 0, 4]
    assert [Schedule(2, max_update=99).stage(count, 2) for count in range(8)] == [0, 0, 1, 1, 2, 2, 0, 0]
    timed = [Schedule(None, 1, 1000, 0, 50, seconds).stage(300, 4) for seconds in (0, 25, 49, 70)]
    assert timed == [1, 2, 4, 4]


@pytest.fixture
def folder(tmp_path):
    lines = [f"{line} Food fruit, apple tree." for line in (SAMPLE / "valid.en").read_text("utf-8").split("\n")[:40]]
    (tmp_path / "text").write_text("\n".join(lines), "utf-8")
    (tmp_path / "graph").write_text("".join(f"IsA\t{first}\t{second}\n" for first, second in CHAIN))
    prepare(tmp_path, "--out", tmp_path / "data")
    return tmp_path / "data"


def prepare(tmp_path, *flags):
    mass("prepare", "lines", "--train", tmp_path / "text", "--valid", tmp_path / "text", "--subwords=space", *flags)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_steps_alone_equal_the_whole_and_the_data_stays_as_it_was(folder, capsys):
    before, graph = files(folder), ["--graph", folder.parent / "graph"]
    mass("concepts", folder, *graph, "--basic=1")
    assert re.search(r"^ +2 +2 +2 +\d+\.\d%  fruit, tree$", capsys.readouterr().out, flags=re.MULTILINE)
    whole = files(folder / "concepts")
    mass("concepts", folder, "--steps=graph", "--overwrite", *graph)
    with pytest.raises(UserError, match="No concepts have been matched"):
        open_spans(DataFolder(folder), "train", ANY_LANGUAGE)
    for flags in (["--steps=count"], ["--steps=basic", "--basic=1"], ["--steps=stages"], ["--steps=match"]):
        mass("concepts", folder, *flags)
    assert (files(folder / "concepts"), files(folder)) == (whole, before)

    (folder / "concepts/basic.txt").write_text("\ufeffFood\r\n\r\n", "utf-8")
    mass("concepts", folder, "--steps=stages,match", "--hops=2", "--overwrite")
    assert (folder / "concepts/stages.tsv").read_text() == "apple\t2\nfood\t1\nfruit\t2\ntree\t3\n"


def test_a_failed_run_changes_nothing_and_spans_belong_to_their_text(folder, tmp_path, capsys):
    mass("concepts", folder, "--graph", tmp_path / "graph")
    before = files(folder / "concepts")
    mistakes = {
        "Lower --threshold": ["--steps=basic,stages", "--threshold=999", "--overwrite"],
        "belongs to the step stages": ["--steps=match", "--hops=2"],
        "consecutive steps": ["--steps=graph,match"],
        "with --graph FILE": ["--overwrite"],
        "graph.tsv already exists": ["--graph", tmp_path / "graph"],
        "stages.tsv already exists": ["--steps=stages,match", "--hops=2"],
    }
    for message, flags in mistakes.items():
        with pytest.raises(SystemExit):
            mass("concepts", folder, *flags)
        assert message in capsys.readouterr().err
    assert files(folder / "concepts") == before

    shutil.copytree(folder / "concepts", tmp_path / "kept")
    (tmp_path / "text").write_text(
        (tmp_path / "text").read_text("utf-8").replace("Food fruit,", "fruit, Food"), "utf-8"
    )
    prepare(tmp_path, "--out", folder, "--overwrite")
    (tmp_path / "kept").rename(folder / "concepts")
    with pytest.raises(UserError, match="matched in other text"):
        open_spans(DataFolder(folder), "train", ANY_LANGUAGE)
    (folder / "concepts/concepts.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade"):
        open_spans(DataFolder(folder), "train", ANY_LANGUAGE)


def test_real_assertions(shared):
    graph = Graph.of(read_links(shared / "data/conceptnet/assertions.csv", "en"))
    assert graph.names[graph.degrees().argmax()] == "test"
    assert ("hard questions", "test") in set(graph.links())
    assert not {"en", "n"} & set(graph.names)


def test_every_stage_hides_15_percent_of_real_text_and_only_its_own_concepts(shared, tmp_path):
    text, vocab_file = shared / "data/english_text/movie_reviews.txt", "data/uer/models/google_uncased_en_vocab.txt"
    mass("prepare", "docs", "--train", text, "--limit=250", "--like", shared / vocab_file, "--out", tmp_path / "data")
    mass("concepts", tmp_path / "data", "--graph", shared / "data/conceptnet/ckbc/train100k.txt")
    data, rng = DataFolder(tmp_path / "data"), np.random.default_rng(0)
    vocab = data.vocab(ANY_LANGUAGE)
    text = Text(data, "train", ONE_LANGUAGE, vocab, vocab, FrameSpec(source_start=True), 1)
    pieces = OBJECTIVES["mlm"].plan(text, Settings(full_sentences=True)).items
    marks, is_text = pieces.of(open_spans(data, "train", ANY_LANGUAGE).marks), text_ids(vocab)
    basic = {name.replace(" ", "") for name in (tmp_path / "data/concepts/basic.txt").read_text("utf-8").split("\n")}
    some = np.arange(600) % len(pieces)
    for index in some[:50]:
        units = texts([vocab.tokens[token] for token in pieces[index]], marks[index], 1)
        assert {re.sub(" (##)?", "", unit) for unit in units} <= basic
    for stage in (1, 2, 3, 4):
        sizes = [is_text[pieces[index]].sum() for index in some]
        chosen = [select_units(eligible(marks[i], stage), 0.15 * n, rng) for i, n in zip(some, sizes, strict=True)]
        assert sum(len(choice.at) for choice in chosen if choice) / sum(sizes) == pytest.approx(0.15, abs=0.007)
