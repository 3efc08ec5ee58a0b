"""Back-translation, synthetic pairs, denoising, loss schedules and ROUGE in validation."""

import json

import numpy as np
import pytest
import torch
from harness import PLUGIN, SAMPLE, command, train, weights

from mass.batch import pack
from mass.inference.checkpoint import Checkpoint
from mass.nn.weights import blank_network
from mass.objectives.translation import translation
from mass.search.back_translation import BackTranslator, own_tokens_only
from mass.spec import Route
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder

LAST = "checkpoint_last.pt"
SHARED = ["--share-encoders", "--share-decoders", "--share-all-embeddings"]


@pytest.fixture(scope="module")
def network(translator):
    checkpoint = Checkpoint.read(translator, "--path")
    network = blank_network(checkpoint.spec)
    network.load_state_dict(checkpoint.weights)
    return network.train()


@pytest.fixture(scope="module")
def parts(full_data):
    folder = DataFolder(full_data)
    english, _ = folder.parallel("valid", "en", "zh")
    examples = [translation(english[i], english[i], folder.vocab("en")) for i in range(12)]
    return [pack(share, "bt:en-zh-en", Route("zh", "en")) for share in (examples[:5], examples[5:])]


def test_the_source_becomes_the_greedy_translation_and_the_target_stays(full_data, translator, network, parts):
    vocab = DataFolder(full_data).vocab("zh")
    made = BackTranslator(Route("en", "zh"), vocab)(network, parts)
    search = ["-s", "en", "-t", "zh", "--gen-subset=valid", "--beam=1", "--max-len-a=1.3", "--max-len-b=5"]
    expected = command("generate", full_data, *PLUGIN, "--path", translator, *search).ok().field("H")[:12]
    sources = [sentence for part in made for sentence in part.source.sequences()]
    assert [" ".join(vocab.tokens[token] for token in source[:-1]) for source in sources] == [h[1] for h in expected]
    assert all(source[-1] == vocab.eos for source in sources)
    assert all(new.targets is old.targets and new.decoder is old.decoder for new, old in zip(made, parts, strict=True))
    assert network.training


def test_own_tokens_keep_a_model_from_writing_the_other_language(full_data, network, parts):
    folder = DataFolder(full_data)
    vocab, (english, chinese) = folder.vocab("zh"), folder.parallel("train", "en", "zh")
    # Told that Chinese is the foreign text, a model that writes Chinese has to write English.
    made = BackTranslator(Route("en", "zh"), vocab, own_tokens_only(vocab, english, chinese))(network, parts)
    assert set(torch.cat([part.source.tokens for part in made]).tolist()) <= set(english.ids.tolist())


def test_a_token_is_foreign_if_it_is_far_more_common_in_the_other_text(letters):
    own, other = (Corpus.of([ids]) for ids in ([5] * 50 + [6] * 48 + [7, 2], [6] * 29 + [7] * 60 + [8] * 10 + [2]))
    assert np.flatnonzero(own_tokens_only(letters, own, other) == 0).tolist() == [letters.eos, 5, 6]


def test_unsupervised_steps_train_validate_resume_and_convert(data, tmp_path):
    flags = ["--mass_steps=en,zh", "--ae_steps=en,zh", "--bt_steps=zh-en-zh,en-zh-en", "--word_mass=0.5"]
    flags += [*SHARED, "--language-embeddings", "--bt-own-tokens", "--lambda_span=3", "--subword-dropout=0.1"]
    run = train(data, tmp_path / "a", *flags, "--max-update=4").ok()
    steps = ["mass:en-en", "mass:zh-zh", "ae:en-en", "ae:zh-zh", "bt:zh-en-zh", "bt:en-zh-en"]
    assert {f"valid_{step}:loss" for step in steps} <= run.logs("valid")[-1].keys()
    for updates in (2, 4):
        train(data, tmp_path / "b", *flags, f"--max-update={updates}").ok()
    torch.testing.assert_close(weights(tmp_path / "a" / LAST), weights(tmp_path / "b" / LAST), atol=0, rtol=0)
    command("mass", "convert", tmp_path / "a" / LAST, "--dicts", data, "--to=mass", "--out", tmp_path / "model").ok()
    assert json.loads((tmp_path / "model/model.json").read_bytes())["directions"] == [["en", "zh"], ["zh", "en"]]


def test_back_translation_trains_only_the_way_back(data, tmp_path):
    for name, rate in (("still", 0), ("moved", 0.01)):
        train(data, tmp_path / name, "--bt_steps=en-zh-en", "--max-update=1", f"--lr={rate}").ok()
    before, after = (weights(tmp_path / name / LAST) for name in ("still", "moved"))
    moved = {".".join(name.split(".")[1:3]) for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"tables.en", "tables.zh", "encoders.zh", "decoders.en"}


def test_a_lambda_scales_the_gradient_follows_its_schedule_and_skips_at_zero(data, tmp_path):
    def updates(name, *flags):
        steps = ["--mass_steps=en", "--bt_steps=en-zh-en", "--max-update=3", "--lr=0", "--disable-validation"]
        return train(data, tmp_path / name, *steps, *flags).ok().logs("train_inner")

    plain = updates("plain")
    ramp = updates("ramp", "--lambda_mass=0:1,2:3", "--lambda_bt=0:1,2:3")
    ratios = [float(new["gnorm"]) / float(old["gnorm"]) for new, old in zip(ramp, plain, strict=True)]
    assert ratios == pytest.approx([1, 2, 3], rel=2e-3)
    sentences = [float(log["bsz"]) for log in updates("ending", "--lambda_bt=0:1,2:0")]
    assert sentences == [float(log["bsz"]) * share for log, share in zip(plain, (1, 1, 0.5), strict=True)]


def test_synthetic_pairs_come_from_their_own_folder_and_are_never_validated(data, full_data, tmp_path):
    pairs = ["--langs=zh,en", "--train", SAMPLE / "test", "--valid", SAMPLE / "test", "--limit=30"]
    command("mass", "prepare", "parallel", *pairs, "--like", data, "--out", tmp_path / "synthetic").ok()
    flags = ["--bmt_steps=zh-en", "--mt_steps=zh-en", "--max-update=1", "--bmt-data"]
    run = train(data, tmp_path / "model", *flags, f"{full_data}:{tmp_path / 'synthetic'}").ok()
    assert "bmt:zh-en: 30 sentences" in run.out + run.err
    assert "bmt:zh-en:loss" in run.logs("train_inner")[0]
    assert [key for key in run.logs("valid")[0] if key.endswith(":loss")] == ["valid_zh-en:loss"]
    assert "one folder of zh-en pairs" in train(data, tmp_path / "no", *flags, full_data).error()
    assert "another zh dictionary" in train(full_data, tmp_path / "no", *flags, tmp_path / "synthetic").error()


def test_validation_rouge_is_that_of_the_raw_text(full_data, translator, tmp_path):
    direction = ["-s", "zh", "-t", "en"]
    logs = command(
        "validate", full_data, *PLUGIN, "--path", translator, *direction, "--eval-rouge", "--log-format=json"
    )
    logged = logs.ok().logs("valid")[-1]
    search = ["--path", translator, *direction, "--beam=1", "--gen-subset=valid"]
    output = "".join(f"{text}\n" for _, text in command("generate", full_data, *PLUGIN, *search).ok().field("D"))
    scores = json.loads(
        command("mass", "score", "rouge", "--json", "--ref", SAMPLE / "valid.en", stdin=output).ok().out
    )
    assert scores["rouge1"] > 30
    for name in ("rouge1", "rouge2", "rougeL", "rougeLsum"):
        assert float(logged[f"valid_{name}"]) == pytest.approx(scores[name], abs=0.3)
    mean = (scores["rouge1"] + scores["rouge2"] + scores["rougeL"]) / 3
    assert float(logged["valid_rouge"]) == pytest.approx(mean, abs=0.3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bt_steps=en-zh", "such as en-de-en"),
        ("--bt_steps=en-en-en", "such as en-de-en"),
        ("--bt_steps=en-zh-en --source-langs=zh", "the language en is not in --source-langs"),
        ("--ae_steps=en-zh", "denoising stays in one language"),
        ("--bmt_steps=en-zh", "--bmt-data"),
        ("--mass_steps=en --lambda_mass=5:1,2:0", "rising updates"),
        ("--mass_steps=en --lambda_mass=0:1,20:0", "At update 20"),
        ("--mass_steps=en --lambda_span=0", "at least 1"),
        (f"--ae_steps=zh --bt_steps=en-zh-en {' '.join(SHARED)}", "--language-embeddings"),
    ],
)
def test_a_mistake_is_named(data, tmp_path, flags, message):
    assert message in train(data, tmp_path, *flags.split(), "--max-update=1").error()
