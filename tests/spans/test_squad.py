"""From a SQuAD file to windows, and from their logits back to text."""

import gzip
import json
import logging
import pickle

import numpy as np
import pytest
import torch

import mass
from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.inference.records import FileFormat
from mass.inference.spans import answer, write_answers
from mass.inference.splits import Split
from mass.items.plan import Text
from mass.items.settings import Settings
from mass.items.windows import plan_answer_spans
from mass.nn.network import Network
from mass.prepare.questions import read_held_out_questions, read_training_questions
from mass.prepare.squad import prepare_squad
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, FrameSpec
from mass.store.folder import DataFolder
from mass.store.questions import open_questions
from mass.vocab import BERT_SPECIALS
from mass.zoo.presets import PRESETS

CAFE = "Zoë's  café opened in 1999."
COUNT = "\n".join(f"w{number}" for number in range(30))
CASES = [
    (CAFE, "When?", "1999"),
    (CAFE, "Who?", "Zoë"),
    ("Smith (1901-1950).", "When?", "1901"),
    (COUNT, "When?", "w4\nw5\nw6"),
    (COUNT, "Who?", "w29"),
    ("in\t[SEP]\u202f<mask> 我们在北京。", "Who?", "北京"),
]
WORDS = ["zoe", "cafe", "opened", "in", "1999", "1901", "1950", "smith", "when", "who", *"'s.()-?[]<>我们在北京。"]
SHORT = Settings(tokens_per_sample=11, doc_stride=3)  # beside a question of two tokens, a window has six


def question(name, text, answer, start):
    return {"id": name, "question": text, "answers": [{"text": answer, "answer_start": start}]}


def squad(path, *paragraphs):
    articles = [{"paragraphs": [{"context": context, "qas": qas} for context, *qas in paragraphs]}]
    path.write_text(json.dumps({"data": articles}, indent=1))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("squad")
    (root / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, *WORDS, *COUNT.split()]), "utf-8")
    squad(root / "all.json", *((c, question(f"q{n}", q, a, c.index(a))) for n, (c, q, a) in enumerate(CASES)))
    squad(root / "test.json", (CAFE, {"id": 7, "question": "When?"}), (" ", {"id": 8, "question": ""}))
    paths = {"train": root / "all.json", "valid": root / "all.json", "test": root / "test.json"}
    prepare_squad(
        {split: [path] for split, path in paths.items()}, VocabOptions(like=root / "vocab.txt"), Output(root / "data")
    )
    return root


@pytest.fixture(scope="module")
def model(files):
    torch.manual_seed(0)
    data = DataFolder(files / "data")
    vocabs = {ANY_LANGUAGE: data.vocab(ANY_LANGUAGE)}
    spec = PRESETS["mass_bert_toy"].blueprint.but(max_source_positions=16).spec(vocabs, ["span"])
    StoredModel(spec, Network(spec).state_dict(), vocabs, data.manifest.tokenizers, data.path, []).save(files / "model")
    return mass.load(files / "model")


def plan(folder, split, settings=SHORT, frame=None, vocab=None):
    vocab, frame = vocab or folder.vocab(ANY_LANGUAGE), frame or FrameSpec(source_start=True)
    planned = plan_answer_spans(
        Text(folder, split, ONE_LANGUAGE, vocab, vocab, frame, 1, training=split == "train"), settings
    )
    return planned, [planned.make(planned.items[index]) for index in range(len(planned.items))]


def perfect_logits(example):
    logits, target = np.zeros((len(example.tokens), 2), np.float32), example.targets["span"]
    logits[target.values[0], (0, 1)] = 9
    return logits


def test_training_sees_only_windows_with_the_whole_answer(files):
    folder = DataFolder(files / "data")
    planned, examples = plan(folder, "train")
    tokens = np.array(folder.vocab(ANY_LANGUAGE).tokens)
    targets = [" ".join(tokens[e.tokens[slice(*e.targets["span"].values[0] + (0, 1))]]) for e in examples]
    assert targets == ["1999", "zoe", "1901", "w4 w5 w6", "w29", "北 京", "北 京"]  # the last lies in two windows
    assert " ".join(tokens[examples[3].tokens]) == "[CLS] when ? [SEP] w3 w4 w5 w6 w7 w8 [SEP]"
    assert (examples[3].second_text, examples[3].targets["span"].values.tolist()) == (4, [[5, 7]])
    assert planned.items.source_sizes.tolist() == [len(example.tokens) for example in examples]
    assert pickle.loads(pickle.dumps(planned.items))[3].answer == (1, 3)
    assert len(open_questions(folder, "train").contexts) == 4


@pytest.mark.parametrize("frame", [FrameSpec(True), FrameSpec(True, pair_separators=2), FrameSpec(False)])
def test_the_targets_decode_to_the_answers_as_they_are_written(files, frame):
    planned, examples = plan(DataFolder(files / "data"), "valid", Settings(tokens_per_sample=12, doc_stride=1), frame)
    verdict = planned.judge(list(map(perfect_logits, examples)))
    assert [answers[0].text for answers in verdict.predictions] == [case[2] for case in CASES]
    assert [score.score for score in verdict.scores.values()] == [100, 100]


def test_long_questions_are_cut_and_answers_that_fit_no_window_are_counted(files, caplog):
    _, examples = plan(DataFolder(files / "data"), "train", Settings(tokens_per_sample=6, question_length=1))
    assert {example.second_text for example in examples} == {3}
    assert "6 of 6 questions are cut" in caplog.text and "of 6 questions are dropped" in caplog.text


@pytest.mark.parametrize("subwords", ["sentencepiece", "char"])
def test_a_learned_vocabulary_holds_out_whole_paragraphs(files, tmp_path, subwords):
    for _ in range(2):
        prepare_squad(
            {"train": [files / "all.json"]}, VocabOptions(subwords), Output(tmp_path / "data", overwrite=True)
        )
    folder = DataFolder(tmp_path / "data")
    train, valid = (open_questions(folder, split).raw for split in ("train", "valid"))
    assert valid.ids and len(train.ids + valid.ids) == len(CASES) and set(train.contexts).isdisjoint(valid.contexts)


def test_a_model_answers_alike_from_text_a_file_and_a_folder(files, model, tmp_path):
    found = answer(model, [(asked, context) for context, asked, _ in CASES], top=20)
    for (context, _, _), answers in zip(CASES, found, strict=True):
        assert all(context[each.start : each.end] == each.text != "" for each in answers)
    assert max(each.start for each in found[3]) > COUNT.index("w16")  # beyond the model's positions
    folder, raw = (
        DataFolder(files / "data"),
        Split.of_file([files / "all.json"], "squad", model, ONE_LANGUAGE, FileFormat()).folder,
    )
    stored, read = (plan(data, "valid", vocab=folder.vocab(ANY_LANGUAGE))[1] for data in (folder, raw))
    assert str(stored) == str(read)

    best, ranked = (json.loads(path.read_bytes()) for path in write_answers(tmp_path / "out", raw, "valid", found))
    assert best == {f"q{number}": answers[0].text for number, answers in enumerate(found)}
    assert list(ranked["q0"][0]) == ["text", "probability", "start_logit", "end_logit"]
    assert sum(entry["probability"] for entry in ranked["q3"]) == pytest.approx(1)


def test_a_test_file_needs_no_answers_and_loses_no_question(files):
    planned, examples = plan(DataFolder(files / "data"), "test")
    verdict = planned.judge(list(map(perfect_logits, examples)))
    assert not verdict.scores and [bool(answers[0].text) for answers in verdict.predictions] == [True, False]
    with pytest.raises(UserError, match="only serve as --test"):
        read_held_out_questions(files / "test.json", needs_answers=True)


def test_a_wrong_start_is_repaired_only_where_that_is_certain(tmp_path, caplog):
    context = f"{CAFE} By 2004 or 2004, no more."
    cases = [("1999", 19), ("Zoë's café", 0), (1999, None), ("2004", 37), ("2004", 0), ("2010", 22), ("", 0)]
    path = squad(tmp_path / "a.json", (context, *(question(f"q{n}", "When?", *case) for n, case in enumerate(cases))))
    with caplog.at_level(logging.WARNING):
        assert [q.place for q in read_training_questions(path)] == [(22, 26), (0, 11), (22, 26), (39, 43)]
    assert "4 of the questions (q0, q1, q2, ...) are repaired" in caplog.text
    assert "3 of the questions (q4, q5, q6) are skipped" in caplog.text


def test_a_file_may_be_gzipped_and_come_from_windows(files, tmp_path):
    saved = b"\xef\xbb\xbf" + (files / "all.json").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(saved))
    assert read_training_questions(tmp_path / "a.json.gz", limit=4) == read_held_out_questions(files / "all.json")[:4]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": "b", "question": "Why?", "answers": [], "is_impossible": True}, "question 2 .* SQuAD 2.0"),
        ({"id": "b", "question": "Why?", "answers": []}, "'b' has no answer"),
        ({"id": "b", "query": "Why?"}, "article 1, paragraph 1, question 2: .* 'question'"),
        (question("a", "Who?", "Zoë", 0), "2 questions have the id 'a'"),
        (question("b", "Who \ud83d?", "Zoë", 0), "half of a character"),
    ],
)
def test_a_bad_question_is_named(tmp_path, second, message):
    with pytest.raises(UserError, match=message):
        read_held_out_questions(squad(tmp_path / "a.json", (CAFE, question("a", "When?", "1999", 22), second)))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "line 1"), ('{"a": 1}\n{"a": 2}', "line 2.*JSON Lines"), ("[]", "'data'"), ('{"data": []}', "no questions")],
)
def test_another_kind_of_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_training_questions(tmp_path / "a.json")
