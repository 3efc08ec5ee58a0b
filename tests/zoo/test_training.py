"""The zoo through `mass train`, `mass show` and fairseq's own commands."""

import json
import re

import pytest
import torch
from harness import command, weights

from mass.inference.folder import StoredModel
from mass.spec import ANY_LANGUAGE

QUICK = ["--max-update=2", "--max-tokens=600", "--precision=fp32"]
STILL = [*QUICK, "--lr=1e-12"]


def mass_train(data, folder, *flags):
    return command("mass", "train", data, "--save-dir", folder, *flags)


def read_log(model_directory):
    return (model_directory / "train.log").read_text("utf-8")


def fairseq_train(data, folder, *flags):
    return command("train", data, "--user-dir=mass", "--optimizer=adam", *QUICK[:2], "--save-dir", folder, *flags)


@pytest.fixture(scope="module")
def bert(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    mass_train(corpora / "docs", folder, "--arch=mass_bert_toy", *QUICK).ok()
    return folder


def test_the_data_picks_the_task_and_the_limit_picks_the_size(corpora, tmp_path):
    mass_train(corpora / "lines", tmp_path, "--max-update=2").ok()
    flags = json.loads((tmp_path / "run.json").read_bytes())["flags"]
    assert (flags["task"], flags["arch"]) == ("mlm", "mass_roberta_base")
    model = StoredModel.read(tmp_path)
    assert (model.spec.encoder.dim, list(model.spec.heads), model.directions) == (128, ["mlm"], [])
    assert (model.spec.encoder.positions, model.spec.encoder.pre_norm) == ("rotary", True)
    assert "another --task" in mass_train(corpora / "lines", tmp_path, "--task=lm", "--max-update=4").error()


def test_flags_about_a_part_that_the_model_lacks_say_so(corpora):
    idle = ["--attention-dropout=0.1", "--compile", "--decoder-layerdrop=0.1", "--pooling=mean"]
    run = command("mass", "show", corpora / "lines", "--arch=mass_lstm_lm_toy", "--output-bias", *idle).ok()
    assert re.findall(r"(--\S+) has no effect", run.err) == [flag.split("=")[0] for flag in idle]


def test_a_small_corpus_is_validated_before_it_can_be_learned_by_heart(corpora, tmp_path):
    flags = ["--arch=mass_gpt2_toy", "--batch-size=1000", "--max-update=6", "--validate-interval-updates=6"]
    mass_train(corpora / "lines", tmp_path, *flags).ok()
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_bytes().splitlines())
    assert [row["update"] for row in rows if row["split"] == "valid"] == [1, 2, 4, 6]


def test_a_resumed_run_equals_an_unbroken_one(corpora, tmp_path):
    flags = ["--arch=mass_t5_toy", "--lr-scheduler=fixed", "--lr=1e-3", "--warmup-updates=1", "--dropout=0.1"]
    for folder, updates in (("whole", 5), ("parts", 2), ("parts", 5)):
        mass_train(corpora / "lines", tmp_path / folder, *flags, *QUICK[1:], f"--max-update={updates}").ok()
    whole, parts = (weights(tmp_path / name / "checkpoint_last.pt") for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, atol=0, rtol=0)
    assert (
        len(command("mass", "generate", tmp_path / "whole", "--max-len-b=3", stdin="a\nb\n").ok().out.split("\n")) == 3
    )


def test_another_objective_keeps_the_encoder_and_the_pooler(corpora, bert, tmp_path):
    mass_train(corpora / "lines", tmp_path / "lm", "--task=lm", "--init", bert, *STILL).ok()
    assert "dropped: heads.mlm, heads.sp; new: nothing" in read_log(tmp_path / "lm")
    before, after = StoredModel.read(bert), StoredModel.read(tmp_path / "lm")
    assert after.spec.encoder.mask == "causal"
    assert "pooler.dense.weight" in after.weights
    torch.testing.assert_close(dict(after.weights), {name: before.weights[name] for name in after.weights})


@pytest.mark.pitfall
def test_a_classifier_starts_from_an_encoder_and_names_its_labels(corpora, bert, tmp_path):
    run = mass_train(corpora / "labelled", tmp_path, "--init", bert, *QUICK).ok()
    assert "new: heads.cls" in read_log(tmp_path)
    assert "validation accuracy" in run.out
    assert command("mass", "predict", tmp_path, stdin="a dog\n").ok().out in ("long\n", "short\n")


def test_added_tokens_start_at_the_mean_and_old_ones_stay(corpora, bert, tmp_path):
    (tmp_path / "tokens").write_text("xyzzy\nplugh\n")
    like = ["--like", bert, "--add-tokens", tmp_path / "tokens", "--out", tmp_path / "data"]
    command("mass", "prepare", "lines", "--train", corpora / "lines.train", *like).ok()
    mass_train(tmp_path / "data", tmp_path / "model", "--init", bert, *STILL).ok()
    assert "new: 2 tokens" in read_log(tmp_path / "model")
    old, new = (StoredModel.read(f).weights[f"tables.{ANY_LANGUAGE}.weight"] for f in (bert, tmp_path / "model"))
    torch.testing.assert_close(new, torch.cat([old, old.mean(0).expand(2, -1)]))


def test_bart_goes_on_to_translate(corpora, tmp_path):
    mass_train(corpora / "docs", tmp_path / "bart", "--arch=mass_bart_toy", *QUICK).ok()
    run = mass_train(corpora / "pairs", tmp_path / "mt", "--init", tmp_path / "bart", *QUICK).ok()
    assert "dropped: nothing; new: nothing" in read_log(tmp_path / "mt")
    assert "BLEU" in run.out
    assert StoredModel.read(tmp_path / "mt").spec.frame.source_start


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("lines", "--task=lm --arch=mass_bert_toy", "needs --encoder-mask causal"),
        ("lines", "--task=bilm --arch=mass_elmo_toy --encoder-mask=full", "two separate recurrent stacks"),
        ("lines", "--task=t5 --arch=mass_gpt2_toy", "needs a decoder"),
        ("lines", "--task=lm --arch=mass_gated_cnn_toy --tie-output", "cannot be the word table"),
        ("lines", "--task=lm --arch=mass_lstm_lm_toy --residual-attention", "Only a transformer"),
        ("lines", "--task=mlm --arch=mass_bert_toy --share-encoders", "--share-encoders does not apply"),
        ("lines", "--task=bert --arch=mass_bert_toy", "mass prepare docs"),
        ("lines", "--task=mlm --arch=mass_bert_toy --tokens-per-sample=600", "512 positions"),
        ("labelled", "--task=cls --arch=mass_lstm_cls_toy --pooling=first", "sees no text"),
        ("pairs", "--task=xmasked_seq2seq --arch=xtransformer --no-scale-scores", "does not apply"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_with_the_reason(corpora, tmp_path, kind, flags, message):
    assert message in fairseq_train(corpora / kind, tmp_path, *flags.split()).error()


def test_one_table_for_two_vocabularies_is_refused(corpora, tmp_path):
    text = ["--train", corpora / "pairs.train", "--subwords=char", "--separate-vocab"]
    command("mass", "prepare", "pairs", *text, "--out", tmp_path / "data").ok()
    run = fairseq_train(tmp_path / "data", tmp_path, "--task=mt", "--arch=mass_mt_toy", "--share-tables")
    assert "cannot share one embedding table" in run.error()


def test_parts_combine_freely_and_validate_again(corpora, tmp_path):
    parts = ["--encoder=gru", "--encoder-mask=full", "--positions=none", "--no-embedding-norm", "--boundary-loss"]
    flags = ["--task=span_mlm", "--log-format=json"]
    trained = fairseq_train(corpora / "lines", tmp_path, *flags, "--arch=mass_bert_toy", "--precision=fp32", *parts)
    again = command("validate", corpora / "lines", "--user-dir=mass", *flags, "--path", tmp_path / "checkpoint_last.pt")
    scores = [run.ok().logs("valid")[-1] for run in (trained, again)]
    for name in ("valid_mlm_loss", "valid_boundary_loss"):
        assert float(scores[1][name]) == pytest.approx(float(scores[0][name]), abs=2e-3)


def test_fairseqs_cross_lingual_task_trains_an_encoder_that_can_be_built_on(corpora, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "dict.txt").symlink_to(corpora / "lines/dict.txt")
    for name in (f"{split}.{{}}{kind}" for split in ("train", "valid") for kind in ("bin", "idx")):
        for lang in ("en.", "fr.", "de."):
            (data / name.format(lang)).symlink_to(corpora / "lines" / name.format(""))
    flags = ["--task=cross_lingual_lm", "--monolingual-langs=en,fr,de", "--tokens-per-sample=32", "--masked-lm-only"]
    flags += ["--criterion=legacy_masked_lm_loss", "--arch=mass_xlmr_toy", "--lr=3e-3"]
    run = fairseq_train(data, tmp_path, *flags, "--max-update=12", "--log-format=json", "--log-interval=1").ok()
    losses = [float(log["lm_loss"]) for log in run.logs("train_inner")]
    assert losses[-1] < 0.95 * losses[0]
    mass_train(corpora / "lines", tmp_path / "later", "--init", tmp_path / "checkpoint_last.pt", *QUICK).ok()
    assert "dropped: nothing; new: nothing" in read_log(tmp_path / "later")


def test_show_marks_what_is_hidden_and_what_is_predicted(corpora):
    shown = command("mass", "show", corpora / "docs", "--count=2", "--mask-keep-rand=1,0,0").ok().out
    assert shown.count("bert, example") == shown.count("\n  sp ") == 2
    assert shown.count("⟦") == shown.count("⟦<mask>→") > 2
    shown = command("mass", "show", corpora / "lines", "--task=t5", "--count=1").ok().out
    assert "⟦<extra_id_0>⟧" in shown
    assert "predicts     <extra_id_0> " in shown
    assert "decoder      </s> " in command("mass", "show", corpora / "pairs").ok().out


def test_a_uer_configuration_sets_the_task_and_the_shape(corpora, tmp_path):
    config = {"emb_size": 24, "hidden_size": 40, "layers_num": 1, "dropout": 0.1, "max_seq_length": 128}
    config |= {"data_processor": "lm", "embedding": ["word"], "encoder": "gru", "target": ["lm"]}
    (tmp_path / "gru.json").write_text(json.dumps(config))
    mass_train(corpora / "lines", tmp_path / "model", "--config", tmp_path / "gru.json", *QUICK).ok()
    spec = StoredModel.read(tmp_path / "model").spec
    assert (spec.encoder.kind, spec.encoder.dim, spec.embedding.dim, list(spec.heads)) == ("gru", 40, 24, ["lm"])
