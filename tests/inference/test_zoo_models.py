"""`generate`, `predict`, `encode` and `mass evaluate` on random toy models of each kind."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import mass
from mass.batch import pack
from mass.errors import UserError
from mass.example import Example, Target
from mass.inference.folder import PRETOKENIZED, StoredModel, usual_directions
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE
from mass.store.corpus import Corpus, CorpusWriter
from mass.text.codec import Codec
from mass.vocab import Vocab
from mass.zoo.presets import PRESETS

VOCAB = Vocab.of(dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 1))
BOS, EOS, MASK = VOCAB.bos, VOCAB.eos, VOCAB.mask
LINES = ["a b c d e f", "g", "h i j k l m n o p q r s", "t u v"]
LONG = " ".join("abcdefghijklmnopqrstuvwxyz" * 2)
LABELS = ("yes", "no", "maybe")
HEADS = {"elmo": ("lm", "lm_backward"), "bert": ("mlm", "sp"), "cls_mlm": ("mlm", "cls"), "lstm_cls": ("cls",)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")

    def folder(family):
        if not (root / family).exists():
            torch.manual_seed(0)
            vocabs = {ANY_LANGUAGE: VOCAB.with_sentinels() if family == "t5" else VOCAB}
            blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(max_source_positions=24)
            spec = blueprint.spec(vocabs, HEADS.get(family, ("lm",)), LABELS)
            weights, tokenizers = Network(spec).state_dict(), {ANY_LANGUAGE: PRETOKENIZED}
            StoredModel(spec, weights, vocabs, tokenizers, root, usual_directions(spec)).save(root / family)
        return root / family

    return folder


def ids(line):
    return VOCAB.encode(line.split())[:-1]


def nll(model, head, tokens, values, at=None, second_text=None):
    """By the training pass, on one example."""
    target = Target(np.array(values), None if at is None else np.array(at))
    example = Example(np.array(tokens), {head: target}, second_text=second_text)
    return float(model.networks[0](pack([example], "", ONE_LANGUAGE))[head].nll)


def binarized(path, lines, vocab=VOCAB):
    Path(path).mkdir()
    vocab.save(Path(path, "dict.txt"))
    for split in "train", "valid":
        with CorpusWriter(Path(path, split), len(vocab)) as writer:
            writer.write(Corpus.of(vocab.encode(line.split()) for line in lines))
    return path


@pytest.mark.pitfall
@pytest.mark.parametrize("family", ["gpt2", "gru_lm", "prefix_lm"])
def test_every_line_gets_its_own_continuation(cli, folder, family):
    found, notices = cli("generate", family, "--max-len-b=5", stdin="\n".join([*LINES[:2], " ", LONG]))
    model, kept = mass.load(folder(family)), 17 if family == "prefix_lm" else 18
    alone = [model.generate([line], max_length_b=5)[0] for line in [*LINES[:2], "", LONG[-2 * kept :]]]
    assert found == alone
    assert [bool(text) for text in found] == [True, True, False, True]
    assert found[0].startswith(" ") == (family != "prefix_lm")
    assert f"line 4 has 52 tokens; only the last {kept} are read" in notices


def test_newlines_stay_only_where_they_end_no_line(cli, monkeypatch):
    monkeypatch.setattr(Codec, "decode", lambda *_: "x\ny\r\nz\t.")
    assert cli("generate", "bart", "--max-len-b=1", stdin="a\nb")[0] == ["x y z\t."] * 2
    assert cli("generate", "bart", "--max-len-b=1", "--nbest=2", stdin="a")[0] == ["x y z .\tx y z ."]
    assert cli("generate", "bart", "--max-len-b=1", "--json", stdin="a")[0][0]["text"] == "x\ny\r\nz\t."


@pytest.mark.parametrize(
    ("family", "expected", "shape"),
    [
        ("bert", [BOS, *ids("g"), EOS], (3, 3, 64)),
        ("t5", [BOS, *ids("g"), EOS], (3, 3, 64)),
        ("gpt2", [BOS, *ids("g")], (3, 2, 64)),
        ("elmo", ids("g"), (3, 1, 96)),
        ("gated_cnn", [BOS, *ids("g")], (4, 2, 64)),
    ],
)
def test_states_follow_the_tokens_and_not_the_batch(folder, family, expected, shape):
    model, lines = mass.load(folder(family)), [*LINES, "", LONG]
    tokens, last, layers = model.tokenize(lines), model.encode(lines), model.encode(lines, layers=True)
    assert (tokens[1], layers[1].shape, len(tokens[-1])) == (expected, shape, 24)
    for line, line_tokens, states, stack in zip(lines, tokens, last, layers, strict=True):
        assert len(states) == len(line_tokens)
        torch.testing.assert_close(stack[-1], states)
        torch.testing.assert_close(model.encode([line])[0], states, atol=1e-4, rtol=0)
    if family == "elmo":
        assert (
            layers[1][0, 0].tolist()
            == model.networks[0].table(ANY_LANGUAGE, "encoder")[ids("g")[0]].tolist() + [0] * 64
        )


@pytest.mark.parametrize("family", ["cls_mlm", "lstm_cls"])
def test_class_scores_are_those_of_training(cli, folder, family):
    (one, blank, two, long), notices = cli("predict", family, "--json", stdin=f"a b c\n\nd\te f\n{LONG}")
    model = mass.load(folder(family))
    assert blank == {"label": "", "scores": {}}
    assert "line 4 has 54 tokens" in notices
    inputs = [([BOS, *ids("a b c"), EOS], None), ([BOS, *ids("d"), EOS, *ids("e f"), EOS], 3)]
    for found, (tokens, second) in zip((one, two, long), [*inputs, ([BOS, *ids(LONG)[:22], EOS], None)], strict=True):
        expected = {label: math.exp(-nll(model, "cls", tokens, [i], None, second)) for i, label in enumerate(LABELS)}
        assert found["scores"] == pytest.approx(expected, abs=1e-5)
        assert found["label"] == max(expected, key=expected.get)
    assert cli("predict", family, stdin="a b c\n\n")[0] == [one["label"], ""]


def test_masks_are_filled_however_long_the_line(cli, folder):
    lines = ["a <mask> c", "no mask", f"[MASK] {LONG} <mask>", "a\tb <mask>"]
    (short, plain, long, pair), notices = cli("predict", "bert", "--json", "--top=3", stdin="\n".join(lines))
    model = mass.load(folder("bert"))

    def best(tokens, second_text=None):
        at = [tokens.index(MASK)]
        scores = {word: math.exp(-nll(model, "mlm", tokens, ids(word), at, second_text)) for word in VOCAB.tokens[5:]}
        return pytest.approx(dict(sorted(scores.items(), key=lambda entry: -entry[1])[:3]), abs=1e-5)

    assert short["scores"] == best([BOS, *ids("a"), MASK, *ids("c"), EOS])
    assert pair["scores"] == best([BOS, *ids("a"), EOS, *ids("b"), MASK, EOS], 3)
    assert long["masks"] == [best([BOS, MASK, *ids(LONG)[:21], EOS]), best([BOS, *ids(LONG)[-21:], MASK, EOS])]
    assert long["label"] == " ".join(max(scores, key=scores.get) for scores in long["masks"])
    assert long["scores"][long["label"]] == pytest.approx(math.prod(max(s.values()) for s in long["masks"]))
    assert plain["label"] == ""
    assert "line 2 has no <mask>" in notices
    assert "line 3 has 56 tokens" in notices


@pytest.mark.parametrize("family", ["gpt2", "elmo"])
def test_perplexity_is_per_token_over_the_whole_split(cli, folder, family):
    Path("text").write_text("\n".join(LINES))
    ((scores,), _), model = cli("evaluate", family, "text", "--json"), mass.load(folder(family))
    wrapped, skip = [[BOS, *ids(line), EOS] for line in LINES], int(family == "elmo")
    count = sum(len(tokens) - 1 - skip for tokens in wrapped)
    forward = sum(nll(model, "lm", tokens[skip:-1], tokens[1 + skip :]) for tokens in wrapped) / count
    if family == "elmo":
        backward = sum(nll(model, "lm_backward", tokens[1:-1], tokens[:-2]) for tokens in wrapped) / count
        found = [scores[f"{way}loss"]["score"] for way in ("forward_", "backward_", "")]
        assert found == pytest.approx([forward, backward, (forward + backward) / 2], rel=1e-5)
    else:
        assert scores["perplexity"]["score"] == pytest.approx(math.exp(forward), rel=1e-4)
        assert scores["loss"]["signature"] == f"task:lm|tokens-per-sample:24|predictions:{count}"
    assert cli("evaluate", family, binarized("data", LINES), "--json")[0] == [scores]
    assert cli("evaluate", family, "text", "--json", "--tokens-per-sample=6")[0] != [scores]


@pytest.mark.parametrize(
    ("family", "flags", "task"),
    [("bert", [], "bert"), ("bert", ["--task=span_mlm"], "span_mlm"), ("t5", [], "t5"), ("bart", [], "bart")],
)
def test_an_objectives_noise_is_fixed(cli, family, flags, task):
    documents = [*LINES[:2], "", *LINES[2:]] * 3
    Path("text").write_text("\n".join(documents))
    (scores,), _ = cli("evaluate", family, binarized("data", documents), "--json", *flags)
    assert scores["loss"]["signature"].startswith(f"task:{task}|")
    assert ("sp_accuracy" in scores) == (task == "bert")
    assert cli("evaluate", family, "data", "--json", *flags)[0] == [scores]
    assert (
        cli("evaluate", family, "data", "--json", "--seed=2", *flags)[0][0]["loss"]["score"] != scores["loss"]["score"]
    )
    if task == "bart":
        assert cli("evaluate", family, "text", "--json")[0] == [scores]


def test_a_model_without_named_languages_is_compared_with_references(cli, folder):
    outputs = mass.load(folder("t5_v1_1")).generate(LINES, max_length_b=5, min_length=5)
    Path("pairs").write_text("".join(f"{source}\t{output}\n" for source, output in zip(LINES, outputs, strict=True)))
    Path("text.x").write_text("\n".join(LINES))
    Path("text.y").write_text("\n".join(outputs))
    for data in ["pairs"], ["text", "-s=x", "-t=y"]:
        (scores,), _ = cli("evaluate", "t5_v1_1", *data, "--json", "--max-len-b=5", "--min-len=5")
        assert scores["chrf"]["score"] == pytest.approx(100)


def test_labels_match_by_name(cli, folder):
    predicted = [found.label for found in mass.load(folder("cls_mlm")).predict(LINES)]
    true = [next(label for label in LABELS[::-1] if label != predicted[0]), *predicted[1:]]
    Path("test.csv").write_text("review,label\n" + "".join(f"{t},{y}\n" for t, y in zip(LINES, true, strict=True)))
    (scores,), _ = cli("evaluate", "cls_mlm", "test.csv", "--text-column=review", "--json")
    assert scores["accuracy"]["score"] == 75
    counts = {label: true.count(label) for label in {*true, *predicted}}
    assert {label: row["count"] for label, row in scores["per_class"].items()} == counts
    lines, notices = cli("evaluate", "cls_mlm", "test.csv", "--text-column=review", "--beam=2", "--stem")
    assert lines[0] == "Accuracy = 75.00 [texts:4]"
    assert "--beam has no effect" in notices
    assert "--stem has no effect" in notices


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate elmo", "it is a bi-LM"),
        ("generate bert", "it is a masked LM"),
        ("generate gpt2 -t fr", "no named languages"),
        ("predict gpt2", "neither fine-tuned for a task nor a masked LM"),
        ("predict lstm_cls", "Line 1 has 3 columns"),
        ("evaluate gpt2 other", "trained with another dictionary"),
        ("evaluate gpt2 text --task mlm", "It can be scored on: lm"),
        ("evaluate gpt2 text --tokens-per-sample 25", "the model's 24 positions"),
        ("evaluate gpt2 text --split test", "--split picks from a data folder"),
        ("evaluate gpt2 nope", "nope does not exist"),
        ("evaluate lstm_cls text", "line 1: the model has no label 'never'"),
        ("evaluate lstm_cls other", "is scored on `labelled`"),
    ],
)
def test_mistakes_are_named(cli, capsys, arguments, message):
    Path("text").write_text("never\ta b\n")
    binarized("other", LINES, Vocab.of(dict.fromkeys(VOCAB.tokens[:4:-1], 1)))
    with pytest.raises(SystemExit):
        cli(*arguments.split(), stdin="a\tb\tc\n")
    assert message in capsys.readouterr().err


def test_an_ensemble_only_generates(folder):
    with pytest.raises(UserError, match="can only generate"):
        mass.load([folder("gpt2")] * 2).encode(LINES)
