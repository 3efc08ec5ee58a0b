"""How `generate`, `predict`, `encode` and their commands read unusual but ordinary text."""

import json
import unicodedata
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from toy_models import run_mass, save_toy_model

import mass
from mass.errors import UserError
from mass.spec import FrameSpec, InputSpec
from mass.text.bert import BertVocabulary
from mass.text.codec import Codec
from mass.text.learn import LEARNERS, Evidence
from mass.vocab import BERT_SPECIALS, SPECIALS, Vocab

LABELS = ("yes", "no", "maybe")
MODELS = {
    "single": ("bert", ["cls"], {"input": InputSpec(1)}),
    "pair": ("bert", ["cls"], {"input": InputSpec(2)}),
    "unknown": ("bert", ["cls"], {}),
    "left": ("bert", ["cls"], {"frame": FrameSpec(source_start=True, truncation_side="left")}),
    "marked": ("bert", ["cls"], {"input": InputSpec(1, special_tokens=True)}),
    "cls_mlm": ("bert", ["mlm", "cls"], {"input": InputSpec(1)}),
    "mlm": ("bert", ["mlm"], {}),
    "span": ("bert", ["span"], {}),
    "choice": ("bert", ["choice"], {}),
    "seq2seq": ("bart", ["lm"], {"generation": {"max_length_b": 4}}),
    "lm": ("gpt2", ["lm"], {"generation": {"max_length_b": 4, "min_length": 4}}),
}
ACCENTED = "Nestlé owns the café in Hà Nội, 한국 and São Paulo"
DECOMPOSED = unicodedata.normalize("NFD", ACCENTED)


@pytest.fixture(scope="module")
def get_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")

    @cache
    def get_directory(name):
        family, heads, spec_fields = MODELS[name]
        return save_toy_model(root / name, family, heads, LABELS, **spec_fields)

    return get_directory


@pytest.fixture(scope="module")
def load_model(get_directory):
    return cache(lambda name: mass.load(get_directory(name)))


def test_a_tab_is_white_space_to_a_single_text_model(get_directory, load_model):
    with_tab, with_space = load_model("single").predict(["a b\tc d\te", "a b c d e"])
    assert with_tab == with_space
    run = run_mass("predict", get_directory("single"), "--json", stdin="a b\tc d\te\n").ok()
    assert (json.loads(run.out)["scores"], run.err) == (pytest.approx(with_space.scores), "")
    with pytest.raises(UserError, match="index 1 has length 2, but this model reads one text"):
        load_model("single").predict(["a", ("a", "b")])


def test_a_pair_is_a_tuple_or_a_line_with_a_tab(get_directory, load_model):
    model = load_model("pair")
    expected, *others = model.predict([("a b", "c d"), ("a\tb", "c d\n"), ["a b", "c d"], "a b\tc d"])
    assert others == [expected] * 3
    assert model.predict(pd.DataFrame({"x": ["a b"], "y": ["c d"]}).to_numpy())[0].label == expected.label
    assert expected.scores != pytest.approx(load_model("single").predict(["a b c d"])[0].scores)
    with pytest.raises(UserError, match="Line 2 has one text, but this model reads pairs"):
        model.predict(["a\tb", "a b"])
    assert "has one text" in run_mass("predict", get_directory("pair"), stdin="a b\n").error()
    assert "trained with 2" in run_mass("predict", get_directory("pair"), "--text-count=1", stdin="a\n").error()


def test_an_unknown_text_count_is_reported_and_can_be_given(get_directory, load_model, tmp_path):
    directory, line = get_directory("unknown"), "a b\tc d"
    (single,), (pair,) = (load_model(name).predict([line]) for name in ("single", "pair"))
    for flags, expected in ([], pair), (["--text-count=1"], single), (["--text-count=2"], pair):
        run = run_mass("predict", directory, "--json", *flags, stdin=f"{line}\n{line}\n").ok()
        assert json.loads(run.out.splitlines()[0])["scores"] == pytest.approx(expected.scores)
        assert run.err.count("--text-count 1") == (not flags)
    entailment = save_toy_model(tmp_path / "nli", "bert", ["cls"], ("NEUTRAL", "ENTAILMENT"))
    assert "reads pairs" in run_mass("predict", entailment, stdin="a b\n").error()


def test_questions_and_choices_are_tuples(load_model):
    assert load_model("span").predict([("a\tb", "c d e")]) == load_model("span").predict(["a b\tc d e"])
    context = "\ufeffc d e\n"
    (answer,) = load_model("span").predict([("a b", context)])
    assert context[slice(*answer.span)] == answer.label != ""
    expected, *others = load_model("choice").predict(["a\tb c\td", ("a", "b\tc", "d"), ("a", ["b c", "d"])])
    assert [other.scores for other in others] == [pytest.approx(expected.scores, abs=1e-5)] * 2


def test_a_classifier_with_a_masked_lm_head_classifies_masks(get_directory, load_model):
    model = load_model("cls_mlm")
    assert all(set(prediction.scores) == set(LABELS) for prediction in model.predict(["a [MASK]", "a <mask> b"]))
    assert run_mass("predict", get_directory("cls_mlm"), stdin="a [MASK]\n").ok().out.strip() in LABELS
    assert len(model.predict(["a [MASK]"], fill_mask=True)[0].label) == 1  # a letter
    assert "needs a masked LM head" in run_mass("predict", get_directory("single"), "--fill-mask").error()


def test_special_tokens_are_read_as_in_training(load_model):
    expected = load_model("single").predict(["a </s> b"], special_tokens=True)
    assert load_model("marked").predict(["a </s> b"]) == expected != load_model("single").predict(["a </s> b"])


METHODS = [
    ("seq2seq", lambda model, lines: model.generate(lines)),
    ("lm", lambda model, lines: list(model.stream(lines))),
    ("single", lambda model, lines: model.predict(lines)),
    ("mlm", lambda model, lines: model.tokenize(lines)),
    ("mlm", lambda model, lines: [states.tolist() for states in model.encode(lines)]),
]


@pytest.mark.parametrize(("name", "method"), METHODS)
def test_python_reads_files_and_series_as_the_command_does(load_model, tmp_path, name, method):
    lines, path = ["a b c", "", "d e"], tmp_path / "text"
    path.write_bytes("\ufeffa b c\r\n\r\nd e\r\n".encode())
    expected = method(load_model(name), lines)
    with path.open(encoding="utf-8", newline="") as file:
        assert method(load_model(name), file) == expected
    assert method(load_model(name), pd.Series(lines, index=[7, 5, 3])) == expected
    assert method(load_model(name), np.array(lines)) == expected


@pytest.mark.parametrize(("name", "method"), METHODS)
def test_a_value_that_is_not_text_is_a_type_error_with_its_index(load_model, name, method):
    for value in None, float("nan"), pd.NA, b"a", 7:
        with pytest.raises(TypeError, match=f"index 2 must be a str, but found {type(value).__name__}"):
            method(load_model(name), ["a", "b", value])
    for container in pd.DataFrame({"a": ["b"]}), {"a": ["b"]}, b"a b", None:
        with pytest.raises(TypeError, match=f"found a {type(container).__name__}"):
            method(load_model(name), container)
    with pytest.raises(UserError, match="index 0 contains the lone surrogate"):
        method(load_model(name), ["caf\udce9"])


@pytest.mark.parametrize(("command", "name"), [("generate", "seq2seq"), ("predict", "single")])
def test_standard_input_takes_an_encoding(get_directory, command, name):
    expected = run_mass(command, get_directory(name), "--json", stdin="a é b\n").ok()
    assert run_mass(command, get_directory(name), "--json", "--encoding=cp1252", stdin=b"a \xe9 b\n") == expected
    assert "--encoding" in run_mass(command, get_directory(name), stdin=b"a \xe9 b\n").error()


def learn_tokenizer(directory, scheme, text):
    result, settings = LEARNERS[scheme](Evidence(Counter(text.split() * 3), [], 60, 100)), {"subwords": scheme}
    if result.model_name:
        (directory / result.model_name).write_bytes(result.model)
        settings["model"] = result.model_name
    return {"tokenizer": settings, "vocab": Vocab.of({token: 0 for token in result.tokens if token not in SPECIALS})}


@pytest.mark.parametrize("training_text", [ACCENTED, DECOMPOSED, f"{ACCENTED} {DECOMPOSED}"], ids=["nfc", "nfd", "mix"])
@pytest.mark.parametrize("scheme", LEARNERS)
def test_nfd_input_gives_the_nfc_answer(tmp_path, scheme, training_text):
    tokenizer = learn_tokenizer(tmp_path, scheme, training_text)
    model = mass.load(save_toy_model(tmp_path / "model", "bert", ["span"], **tokenizer))
    assert model.tokenize([DECOMPOSED]) == model.tokenize([ACCENTED])
    (expected,) = model.predict([(ACCENTED.split()[0], ACCENTED)], top=20)
    (actual,) = model.predict([(DECOMPOSED.split()[0], DECOMPOSED)], top=20)
    assert {unicodedata.normalize("NFC", text): score for text, score in actual.scores.items()} == expected.scores
    assert (DECOMPOSED[slice(*actual.span)], actual.unknown_token_count) == (actual.label, 0)


def test_an_imported_tokenizer_gives_the_nfc_answer_as_a_span_of_the_original_text(tmp_path):
    bert = BertVocabulary(Vocab.of_bert([*BERT_SPECIALS, "Nestle", "##\u0301", "Nestlé", "who", "Zoe"]), False)
    bert.save(tmp_path)
    model = mass.load(save_toy_model(tmp_path / "model", "bert", ["span"], vocab=bert.vocab, tokenizer=bert.settings))
    assert model.tokenize(["Nestle\u0301"])[0][1:-1] == [5, 6]  # as in Transformers
    context = "Nestle\u0301 Zoe\u0301 who\u0301"
    (actual,), (expected,) = (
        model.predict([("who", unicodedata.normalize(form, context))], top=20) for form in ("NFD", "NFC")
    )
    assert {unicodedata.normalize("NFC", text): score for text, score in actual.scores.items()} == expected.scores
    assert "Nestle\u0301" in actual.scores
    assert all(text.endswith("\u0301") for text in actual.scores)
    assert (context[slice(*actual.span)], actual.unknown_token_count) == (actual.label, expected.unknown_token_count)


def test_a_prompt_that_ends_in_a_space_is_continued_with_one_space(tmp_path, get_directory, load_model):
    from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer, set_seed

    tokens = ["<|endoftext|>", "Ġ", *"abc", *(f"Ġ{letter}" for letter in "abc")]
    merges = [("Ġ", letter) for letter in "abc"]
    GPT2Tokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=merges).save_pretrained(tmp_path)
    set_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32, "bos_token_id": 0, "eos_token_id": 0}
    GPT2LMHeadModel(GPT2Config(vocab_size=len(tokens), **sizes)).save_pretrained(tmp_path)
    for model in mass.load(tmp_path), load_model("lm"):
        (expected,), (actual,) = model.stream(["a b", "a b "], beam=1, min_length=4, max_length_b=4)
        assert expected.text.startswith(" ")
        assert ("a b " + actual.text, actual.score) == ("a b" + expected.text, pytest.approx(expected.score))
    assert run_mass("generate", get_directory("lm"), "--beam=1", stdin="a b \n").ok().out == f"{actual.text}\n"


@pytest.mark.parametrize(("command", "name"), [("generate", "seq2seq"), ("predict", "single"), ("predict", "span")])
def test_unknown_tokens_are_counted_and_reported_without_flooding(get_directory, command, name):
    lines = ["a b", *["a b c d e f g h €"] * 30, "Привет мир"]
    stdin = "".join(f"a\t{line}\n" if name == "span" else f"{line}\n" for line in lines)
    run = run_mass(command, get_directory(name), "--json", stdin=stdin).ok()
    assert [json.loads(line).get("unknown_token_count", 0) for line in run.out.splitlines()] == [0, *[1] * 30, 2]
    first, *others, last, summary = (line for line in run.err.splitlines() if "unknown" in line)
    assert len(others) == 4
    assert first.startswith("warning: line 2 has unknown tokens (1 of ")
    assert first.endswith("lacks '€'.")
    assert last.startswith("warning: line 32 ")
    assert "lacks 'Привет', 'мир'" in last
    assert "31 inputs have unknown tokens" in summary


def test_the_unknown_token_count_is_a_field_of_each_result(load_model):
    lines = ["a Привет мир", "a b", ""]
    assert [best.unknown_token_count for (best,) in load_model("seq2seq").stream(lines)] == [2, 0, 0]
    assert [prediction.unknown_token_count for prediction in load_model("single").predict(lines)] == [2, 0, 0]


START, END = " ".join("abcdefghijklm" * 5), " ".join("nopqrstuvwxyz" * 5)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *METHODS,
        ("left", lambda model, lines: model.predict(lines)),
        ("pair", lambda model, lines: model.predict([(line, line) for line in lines])),
        ("mlm", lambda model, lines: model.predict([f"{line} [MASK] {line}" for line in lines])),
    ],
)
def test_a_long_line_is_truncated_before_it_is_tokenized(load_model, monkeypatch, caplog, name, method):
    model, lengths, encode_text = load_model(name), [], Codec._encode_text
    expected = method(model, [f"{START} {END}"])
    monkeypatch.setattr(Codec, "_encode_text", lambda self, text: lengths.append(len(text)) or encode_text(self, text))
    assert method(model, [f"{START}{' q' * 1_000_000} {END}"]) == expected
    assert max(lengths) < 50_000
    assert "line 1 has at least" in caplog.text


def test_padding_does_not_hide_the_text_of_a_long_line(load_model):
    assert load_model("single").predict([" " * 100_000 + "a b"]) == load_model("single").predict(["a b"])


def test_a_context_has_a_stated_limit(load_model):
    with pytest.raises(UserError, match="line 1 has 10,000,002 characters, and the limit is 10,000,000"):
        load_model("span").predict([("a", "b " * 5_000_001)])
