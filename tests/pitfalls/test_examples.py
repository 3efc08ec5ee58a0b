"""What the model is asked to learn, as `mass show` prints it."""

import json
import re

import pytest

pytestmark = pytest.mark.pitfall

WORDS = [f"w{number}" for number in range(20)]
PREPARE = "--train text --valid text --subwords space --out data"


def shown(run, name="reads"):
    return re.findall(rf"^  {name} +(.*)$", run.ok().out, flags=re.MULTILINE)


def hidden(line):
    """(what is read, what is predicted) for each marked position."""
    return re.findall("⟦(.*?)→(.*?)⟧", line)


@pytest.mark.parametrize("task", ["mlm", "span_mlm", "bert"])
def test_special_symbols_are_neither_targets_nor_random_words(cli, write, task):
    documents = (f"{' '.join(WORDS[: 1 + number % 20])}\nw0 w1\n" for number in range(1000))
    write({"text": "\n".join(documents)})
    cli(f"prepare docs {PREPARE}").ok()
    lines = shown(cli(f"show data --task {task} --count 1000"))
    read, predicted = map(set, zip(*(pair for line in lines for pair in hidden(line)), strict=True))
    assert len(lines) > 900
    assert predicted == set(WORDS)
    assert read == {*WORDS, "<mask>"}


@pytest.mark.parametrize("units", ["words", "word-spans"])
@pytest.mark.parametrize("pieces", ["low moon ##light", "low moon@@ light", "▁low ▁moon light"])
def test_both_pieces_of_a_word_are_hidden_or_neither(cli, write, pieces, units):
    dictionary = "".join(f"{piece} 1\n" for piece in pieces.split())
    write({"data/dict.txt": dictionary, "data/train": f"{pieces} {pieces} {pieces}\n" * 100})
    run = cli(f"show data --task whole_word_mlm --mask-units {units} --mask-share 0.4 --count 100")
    marks = [["⟦" in token for token in line.split()[1:-1]] for line in shown(run)]
    assert {pair for row in marks for pair in zip(row[1::3], row[2::3], strict=True)} == {(False, False), (True, True)}
    assert any(row[0] != row[1] for row in marks)


def test_a_mass_span_follows_the_length_of_its_own_sentence(cli, write):
    write({"data/dict.a.txt": "".join(f"{word} 1\n" for word in WORDS)})
    write({"data/train.a": "".join(f"{' '.join(WORDS[: size - 1])}\n" for size in (4, 20)) * 50})  # with the end token
    run = cli("show data --task xmasked_seq2seq --mass_steps a-a --word_mask 0.5 --count 100")
    spans = [(len(a.split()), b.split()) for a, b in zip(shown(run), shown(run, "predicts"), strict=True)]
    assert {(size, len(span)) for size, span in spans} == {(4, 2), (20, 10)}
    assert {word for size, span in spans if size == 20 for word in span} == {*WORDS[:19], "</s>"}


def squad(context, *answers):
    questions = [
        {"id": f"q{number}", "question": "w0", "answers": [{"text": text, "answer_start": start}]}
        for number, (text, start) in enumerate(answers)
    ]
    return json.dumps({"data": [{"paragraphs": [{"context": context, "qas": questions}]}]})


@pytest.mark.parametrize("scheme", ["sentencepiece", "subword-nmt", "wordpiece"])
def test_an_answer_after_accents_and_a_double_space_is_labelled_exactly_even_from_a_wrong_start(cli, write, scheme):
    context = "Chloé's  crêperie closed in 2011. w0"
    start = context.index("2011")
    write({"text": squad(context, ("2011", start), ("2011", start - 3), ("1987", start))})
    notices = cli(f"prepare squad {PREPARE.replace('space', scheme)}").ok().err
    assert "1 of the questions (q1) are repaired" in notices
    assert "1 of the questions (q2) are skipped" in notices
    assert [re.sub("[▁#@ ]", "", answer) for answer in shown(cli("show data"), "answer")] == ["2011", "2011"]


def test_a_window_with_a_part_of_the_answer_is_not_trained_on(cli, write):
    context = " ".join(WORDS)
    write({"text": squad(context, ("w8 w9 w10", context.index("w8")))})
    cli(f"prepare squad {PREPARE}").ok()
    assert sorted(shown(cli("show data --tokens-per-sample 8 --doc-stride 1 --count 100"))) == [
        "<s> w0 </s> w7 ⟦w8 w9 w10⟧ </s>",
        "<s> w0 </s> ⟦w8 w9 w10⟧ w11 </s>",
    ]
