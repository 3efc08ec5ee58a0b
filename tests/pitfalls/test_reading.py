"""Records that split, merge or shift on their way in."""

import json
import re
from pathlib import Path

import pytest
from harness import ROOT, command

from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder
from mass.text.learn import LEARNERS

pytestmark = pytest.mark.pitfall

STORED = ROOT / "tests/stored"
ODD = "green\u2028tea\u2029with\x85warm\rmilk"  # str.splitlines cuts at each
# A row for a text and a number from 0 to 1.
ROWS = {
    "lines": "{0}",
    "docs": "{0}",
    "pairs": "w{1}\t{0}",
    "labelled": "{1}\t{0}",
    "scored": "{1}\t{0}",
    "multilabel": "w{1}\t{0}",
    "choices": "{0}\tthis\tthat\t{1}",
}


def table(kind, *texts):
    return "".join(ROWS[kind].format(text, number % 2) + "\n" for number, text in enumerate(texts))


def spelled(corpus, vocab):
    return [" ".join(vocab.tokens[token] for token in corpus[index][:-1]) for index in range(len(corpus))]


def texts(folder, kind):
    data = DataFolder(Path(folder))
    if kind == "pairs":
        return spelled(data.parallel("train", "src", "tgt")[1], data.vocab("tgt"))
    corpus = data.monolingual("train", ANY_LANGUAGE) if kind in ("lines", "docs") else data.texts("train")[0]
    return spelled(corpus, data.vocab(ANY_LANGUAGE))


def pairs(folder):
    data = DataFolder(Path(folder))
    return list(zip(*map(spelled, data.parallel("train", "a", "b"), map(data.vocab, "ab")), strict=True))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_stray_carriage_return_shifts_no_pair_and_crlf_changes_nothing(cli, write):
    source = "hot\rsoup\ncold rice\n"
    for name, text in ("unix", source), ("windows", source.replace("\n", "\r\n")):
        write({"text.a": text, "text.b": "one\ntwo\n"})
        cli("prepare parallel --langs a,b --train text --valid text --subwords space --out", name).ok()
    assert pairs("unix") == [("hot soup", "one"), ("cold rice", "two")]
    assert files("windows") == files("unix")


@pytest.mark.parametrize("kind", ROWS)
def test_odd_separators_an_open_quote_and_a_byte_order_mark_leave_three_records(cli, write, kind):
    write({"text": "\ufeff" + table(kind, '"rather dull', ODD, "fine")})
    cli(f"prepare {kind} --train text --valid text --subwords space --out data").ok()
    assert texts("data", kind) == ['"rather dull', "green tea with warm milk", "fine"]


@pytest.mark.parametrize("scheme", LEARNERS)
def test_odd_separators_leave_three_pairs_under_every_tokenizer(cli, write, scheme):
    write({"text.a": f"tea\n{ODD}\nmilk\n", "text.b": "x\ny\nz\n"})
    cli(f"prepare parallel --langs a,b --train text --valid text --subwords {scheme} --out data").ok()
    tokenizer = DataFolder(Path("data")).tokenizer("a")
    found = [tuple(tokenizer.decode(side.split()) for side in pair) for pair in pairs("data")]
    assert found == [("tea", "x"), ("green tea with warm milk", "y"), ("milk", "z")]


def test_odd_separators_leave_three_lines_in_every_later_command(cli, write):
    text, model = f"tea\n{ODD}\nmilk\n", STORED / "v1/model"
    write({"text.en": text, "vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntea\n"})
    runs = [["generate", model], ["predict", STORED / "zoo-v2/models/labelled"], ["corrupt"]]
    translations, *others = (cli(*run, stdin=text).ok().out for run in [*runs, ["wordpiece --vocab vocab.txt"]])
    assert [output.count("\n") for output in (translations, *others)] == [3] * 4
    write({"text.zh": translations})
    assert json.loads(cli("evaluate --json", model, "text").ok().out)["chrf"]["score"] == 100
    assert "= 100.00" in cli("score chrf --ref text.en", stdin=text.replace(ODD, " ".join(ODD.split()))).ok().out


def test_a_pair_with_an_empty_target_is_counted_and_shifts_no_other(cli, write):
    write({"text.a": "one\ntwo\nthree\n", "text.b": "un\n\ntrois\n", "both": "one\tun\ntwo\t\nthree\ttrois\n"})
    for kind, name in ("parallel", "text"), ("pairs", "both"):
        run = cli(f"prepare {kind} --langs a,b --train {name} --valid {name} --subwords space --out {kind}").ok()
        assert pairs(kind) == [("one", "un"), ("three", "trois")]
        assert "1 dropped as empty" in run.out

    run = cli("show pairs --task mt --split valid").ok()  # a held-out split keeps its empty lines
    assert "1 of 3 pairs are dropped" in run.err
    assert sorted(re.findall(r"reads +(?:<s> )?(\w+).*\n.*\n +predicts +(?:<s> )?(\w+)", run.out)) == pairs("pairs")


@pytest.mark.parametrize("kind", ["labelled", "scored", "multilabel"])
def test_a_header_behind_a_byte_order_mark_is_read_and_a_missing_column_is_named(cli, write, kind):
    prepare = f"prepare {kind} --train a.tsv --valid a.tsv --subwords space --out data"
    write({"a.tsv": "\ufeffreview\tlabel\ndull\t0\nfine\t1\n"})
    assert "no column 'text' among 'review', 'label'" in cli(prepare).error()
    cli(prepare, "--text-column=review").ok()
    assert texts("data", kind) == ["dull", "fine"]


@pytest.mark.parametrize("kind", ["pairs", "labelled", "scored", "multilabel", "choices"])
def test_an_extra_tab_is_refused_with_its_line(cli, write, kind):
    write({"text": table(kind, "dull", "fine", "very\tfine", "poor")})
    assert "text, line 3: found" in cli(f"prepare {kind} --train text --valid text --out data").error()


@pytest.mark.parametrize("task", ["bert", "albert", "gsg"])
def test_documents_of_one_sentence_are_refused_with_the_layout_that_pairs_need(cli, write, task):
    write({"text": "a b c\n\nb c a\n\nc a b\n"})
    cli("prepare docs --train text --valid text --subwords space --out data").ok()
    flags = ["data", f"--task={task}", "--max-update=1", "--save-dir=model"]
    message = (command("mass", "train", *flags) if task == "bert" else cli("show", *flags[:2])).error()
    assert "gives no examples" in message
    assert "one sentence on each line, with a blank line between documents" in message


@pytest.mark.parametrize("task", ["mlm", "lm", "bart", "mt", "masked_s2s", "xmasked_seq2seq --mass_steps a-a"])
def test_text_with_only_blank_lines_is_refused(cli, write, task):
    has_languages = task.startswith(("mt", "xmasked"))
    dictionaries = ["dict.a.txt", "dict.b.txt"] if has_languages else ["dict.txt"]
    corpora = ["train.a", "train.a-b.a", "train.a-b.b"] if has_languages else ["train"]
    write({f"data/{name}": "tea 1\n" for name in dictionaries} | {f"data/{name}": "\n\n" for name in corpora})
    assert re.search("are blank|only empty lines|[Ee]ach line", cli(f"show data --task {task}").error())


def test_a_line_separator_in_a_bert_vocabulary_is_one_entry(cli, write):
    write({"vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n\u2028\nb\n", "text": "b a\n"})
    cli("prepare lines --train text --valid text --like vocab.txt --out data").ok()
    data = DataFolder(Path("data"))
    assert data.vocab(ANY_LANGUAGE).tokens[5:] == ("a", "\u2028", "b")
    assert data.monolingual("train", ANY_LANGUAGE)[0].tolist() == [7, 5, 3]


def test_text_that_is_half_unknown_gets_its_rate_and_a_warning(cli, write):
    write({"known": "tea milk\n", "text": "tea Tea milk Milk\n"})
    run = cli("prepare lines --train known --valid text --subwords space --out data").ok()
    assert "50.00%" in run.out
    assert re.search("warning: 50.0% of the tokens in valid are unknown.* tokenization", run.err)
