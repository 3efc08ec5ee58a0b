"""`mass generate` and `mass.load`."""

import json
import shutil
import subprocess
import sys
from itertools import count, islice

import pytest
from harness import BIN, ENV, PLUGIN, SAMPLE, command

import mass
from mass.errors import UserError
from mass.evaluation.translation import bleu
from mass.text.codec import Codec
from mass.text.lines import read_lines
from mass.text.subwords import WholeWords
from mass.text.tokenizer import Tokenizer
from mass.text.words import SpacedWords
from mass.vocab import Vocab

EN, ZH = (list(read_lines(SAMPLE / f"test.{lang}")) for lang in ("en", "zh"))


@pytest.fixture(scope="module")
def folder(translator, full_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("converted") / "model"
    command("mass", "convert", translator, "--dicts", full_data, "--to", "mass", "--out", out).ok()
    return out


@pytest.fixture(scope="module")
def model(folder):
    return mass.load(folder)


def generate(folder, *flags, stdin):
    return command("mass", "generate", folder, *flags, stdin=stdin)


def output(run):
    return run.ok().out.split("\n")[:-1]


def test_text_and_scores_equal_those_of_fairseqs_own_search(folder, translator, full_data):
    # Alignments make the task hand over to fairseq's generator.
    expected = command("generate", full_data, *PLUGIN, "--path", translator, "--print-alignment").ok().field("D")
    found = [json.loads(line) for line in output(generate(folder, "--json", stdin="\n".join(EN)))]
    assert [record["text"] for record in found] == [text for _, text in expected]
    in_nats = [float(score) * 0.69314718 for score, _ in expected]
    assert [record["score"] for record in found] == pytest.approx(in_nats, abs=1e-4)


@pytest.mark.pitfall
def test_each_direction_gives_its_own_language(model):
    assert bleu(model.generate(EN), [ZH]).score > 35
    assert bleu(model.generate(ZH, target="en"), [EN]).score > 35


@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_fast_finds_nearly_the_same(folder, model, precision):
    fast = mass.load(folder, precision=precision).generate(EN, fast=True)
    # BLEU on 300 lines moves by a point or two with any change, so compare the outputs themselves.
    assert bleu(fast, [model.generate(EN)]).score > 85


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"sample": True, "seed": 3}])
def test_worker_processes_find_what_threads_do(folder, model, options):
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    two_cores = {"env": ENV | {"OMP_NUM_THREADS": "2"}, "capture_output": True, "check": True, "encoding": "utf-8"}
    run = subprocess.run([BIN / "mass", "generate", folder, *flags], input="\n".join(EN), **two_cores)
    assert run.stdout.split("\n")[:-1] == model.generate(EN, **options)


@pytest.mark.pitfall
def test_every_line_gets_its_own_answer(folder, model):
    lines = [*EN[:3], "dog " * 200, "", *EN[3:8], " \t"]
    run = generate(folder, stdin="\ufeff" + "\r\n".join(lines))
    found = output(run)
    assert found == [model.generate([line])[0] for line in lines]
    assert [index for index, text in enumerate(found) if not text] == [4, 10]
    assert "line 4 has" in run.err


@pytest.mark.pitfall
def test_a_lone_carriage_return_ends_no_line_and_is_reported(folder):
    run = generate(folder, stdin=f"{EN[0]}\r{EN[1]}\n")
    assert len(output(run)) == 1
    assert "line 1 holds a carriage return" in run.err


def test_a_word_with_separate_accents_is_read_in_composed_form():
    codec = Codec(Tokenizer(SpacedWords(), WholeWords()), Vocab.of({"caf\u00e9": 1, "the\u0301": 1, "th\u00e9": 1}))
    assert codec.encode("cafe\u0301 the\u0301 ole\u0301", special_tokens=False) == [5, 7, codec.vocab.unk]


def test_an_output_that_is_cut_short_is_reported(folder):
    run = generate(folder, "--max-len-b=2", stdin=f"\n{EN[0]}\n").ok()
    assert "output for line 2 was ended at the length limit of 2 tokens" in run.err


def test_a_line_is_answered_while_the_input_stays_open(folder, model):
    pipe = subprocess.PIPE
    with subprocess.Popen([BIN / "mass", "generate", folder], stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        for line in EN[:2]:
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == model.generate([line])[0] + "\n"
    assert process.returncode == 0


def test_an_endless_input_streams(model):
    lines = (EN[index % 3] for index in count())
    assert [best.text for (best,) in islice(model.stream(lines, beam=1), 4)] == model.generate([*EN[:3], EN[0]], beam=1)


def test_nbest_in_both_formats_and_an_ensemble_of_copies(folder):
    (line,) = output(generate(folder, folder, "--nbest=3", stdin=EN[0]))
    record = json.loads(*output(generate(folder, "--nbest=3", "--json", stdin=EN[0])))
    assert [entry["text"] for entry in record["nbest"]] == line.split("\t")
    assert record["score"] == record["nbest"][0]["score"] > record["nbest"][2]["score"]


def test_samples_do_not_depend_on_how_the_input_arrives(model):
    settings = {"sample": True, "seed": 3, "temperature": 2.0}
    lines = [EN[0]] * 6
    together = model.generate(lines, **settings)
    assert [best.text for ((best,),) in model.stream_blocks([[line] for line in lines], **settings)] == together
    assert len(set(together)) > 1


def test_special_tokens_are_text_unless_asked_for(model):
    def score(line, special_tokens):
        return next(model.stream([line], special_tokens=special_tokens))[0].score

    assert score("The <mask> runs.", True) != score("The <mask> runs.", False)
    assert score("The dog runs.", True) == score("The dog runs.", False)


@pytest.mark.parametrize(
    ("flags", "stdin", "message"),
    [
        pytest.param(
            "-t fr", "", "not trained to go to fr. Its directions are: en to zh, zh to en", marks=pytest.mark.pitfall
        ),
        ("-s en -t en", "", "not trained to go from en to en"),
        ("--beam 0", "", "--beam must be at least 1"),
        ("--device tpu", "", "--device must be cpu, cuda"),
        ("--device cuda:99", "", "Use --device cpu"),
        ("/nowhere/model", "", "/nowhere/model does not exist"),
        ("", b"dog\ncaf\xe9\n", "line 2: byte 0xe9"),
    ],
)
def test_mistakes_are_named(folder, flags, stdin, message):
    assert message in generate(folder, *flags.split(), stdin=stdin).error()


def test_mistakes_in_python_are_named(folder, model, tmp_path):
    with pytest.raises(UserError, match="list of lines"):
        model.generate("A dog runs.")
    other = shutil.copytree(folder, tmp_path / "other")
    card = json.loads((other / "model.json").read_text(encoding="utf-8"))
    card["tokenizers"]["en"] = {"subwords": "space"}
    (other / "model.json").write_text(json.dumps(card), encoding="utf-8")
    with pytest.raises(UserError, match="differ in their en dictionary or tokenizer"):
        mass.load([folder, other]).generate(EN[:1])


def test_loading_imports_nothing_slow(folder):
    script = (
        "import sys, mass; assert 'torch' not in sys.modules; mass.load(sys.argv[1]).generate(['A dog.'], fast=True);"
        "assert not {'fairseq', 'torch._dynamo', 'sympy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)


def test_an_option_that_the_search_does_not_read_is_named(model, caplog):
    model.generate(EN[:1], sample=True, seed=1)
    assert "no effect" not in caplog.text
    model.generate(EN[:1], seed=1)
    model.generate(EN[:1], sample=True, beam=2)
    assert "--seed has no effect without --sample" in caplog.text
    assert "--beam has no effect with --sample" in caplog.text
