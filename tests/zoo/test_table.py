"""Every row of the zoo: the toy sizes train, and the full sizes are the published ones."""

import json
import math

import numpy as np
import pytest
import torch
from harness import command

from mass.inference.checkpoint import Checkpoint
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.mix import Mix, Step
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, ModelSpec
from mass.store.folder import DataFolder
from mass.vocab import Vocab
from mass.zoo import check_fit
from mass.zoo.presets import PRESETS

TOYS = [preset for preset in PRESETS.values() if preset.size == "toy"]
UPDATES = 16


def test_each_family_has_a_toy_and_mass_zoo_lists_all():
    assert {preset.family for preset in PRESETS.values()} == {preset.family for preset in TOYS}
    rows = json.loads(command("mass", "zoo", "--json").ok().out)
    assert [row["arch"] for row in rows] == list(PRESETS)
    assert {"arch": "mass_pegasus_toy", "task": "gsg", "corpus": "docs"}.items() <= next(
        row.items() for row in rows if row["arch"] == "mass_pegasus_toy"
    )


@pytest.mark.parametrize("preset", TOYS, ids=lambda preset: preset.family)
def test_a_toy_learns_and_its_checkpoint_gives_the_same_loss(preset, corpora, tmp_path):
    objective = OBJECTIVES[preset.task]
    flags = [f"--task={preset.task}", f"--arch={preset.arch}", "--optimizer=adam", "--lr=3e-3", "--max-tokens=600"]
    flags += [f"--max-update={UPDATES}", "--validate-interval=100", "--save-interval=100", "--precision=fp32"]
    flags += ["--no-epoch-checkpoints", "--no-save-optimizer-state", "--log-format=json", "--log-interval=1"]
    run = command("train", corpora / objective.corpus, "--user-dir=mass", *flags, "--save-dir", tmp_path).ok()
    losses = [float(log["loss"]) for log in run.logs("train_inner")]
    assert len(losses) == UPDATES
    assert np.mean(losses[-4:]) < 0.97 * losses[0]

    checkpoint, data = (
        Checkpoint.read(tmp_path / "checkpoint_last.pt", "--path"),
        DataFolder(corpora / objective.corpus),
    )
    network = Network(checkpoint.spec).eval()
    network.load_state_dict(checkpoint.weights)
    route = data.direction() if objective.corpus == "pairs" else ONE_LANGUAGE
    vocab = data.vocab(route.source).with_sentinels() if objective.needs_sentinels else data.vocab(route.source)
    text = Text(data, "valid", route, vocab, vocab, network.spec.frame, 1, ("long", "short"))
    step = Step.planned(preset.task, route, objective.plan(text, Settings(**objective.defaults)))
    mix = Mix.for_validation([step], [np.arange(len(step.source_sizes))], seed=1)
    (batch,) = mix.batches(list(range(len(mix))))  # one batch, where training had several
    loss = sum(loss.total.item() for loss in network(batch).values()) / batch.predictions / math.log(2)
    assert loss == pytest.approx(float(run.logs("valid")[-1]["valid_loss"]), abs=2e-3)


def built(preset, heads=None):
    """On the meta device, with the published vocabulary size."""
    objective = OBJECTIVES[preset.task]
    check_fit(preset.blueprint, preset.task)
    spec = preset.blueprint.spec({ANY_LANGUAGE: Vocab.of({"a": 1})}, heads or objective.usual_heads, ("no", "yes"))
    fields = spec.to_dict()
    assert ModelSpec.from_dict(json.loads(json.dumps(fields))) == spec
    fields["languages"][ANY_LANGUAGE]["vocab_size"] = preset.vocab_size
    with torch.device("meta"):
        return Network(ModelSpec.from_dict(fields))


def count(network):
    return sum(weight.numel() for weight in network.parameters())


# In millions, as the papers and model cards round them.
PUBLISHED = {
    **{"bert_tiny": 4.4, "bert_mini": 11.3, "bert_small": 29.1, "bert_medium": 41.7, "bert_base": 110},
    **{"bert_large": 336, "bert_cls_base": 110, "roberta_base": 125, "roberta_large": 355},
    **{"albert_base": 11.8, "albert_large": 18, "albert_xlarge": 59, "albert_xxlarge": 223},
    **{"xlmr_base": 278, "xlmr_large": 560, "realformer_base": 110, "spanbert_base": 110, "wwm_large": 335},
    **{"gpt_base": 117, "gpt2_distil": 82, "gpt2_base": 124, "gpt2_medium": 355, "gpt2_large": 774},
    **{"gpt2_xlarge": 1558, "t5_small": 60.5, "t5_base": 223, "t5_large": 738, "t5_3b": 2852, "t5_11b": 11307},
    **{"t5_v1_1_small": 77, "t5_v1_1_base": 248, "t5_v1_1_large": 783, "t5_v1_1_xl": 2850, "t5_v1_1_xxl": 11135},
    **{"pegasus_large": 568, "bart_base": 139, "bart_large": 406, "prefix_lm_base": 109},
    **{"ccm_small": 13.5, "ccm_medium": 25.4, "ccm_base": 110},  # the paper says 14 and 26
}


@pytest.mark.parametrize("family", dict.fromkeys(preset.family for preset in TOYS))
def test_full_sizes_build_and_have_the_published_number_of_parameters(family):
    rows = [preset for preset in PRESETS.values() if preset.family == family and preset.size != "toy"]
    sizes = {f"{family}_{preset.size}": count(built(preset)) / 1e6 for preset in rows}
    assert min(sizes.values()) > 4
    for name in sizes.keys() & PUBLISHED.keys():
        assert sizes[name] == pytest.approx(PUBLISHED[name], rel=0.012), name


def test_every_published_size_names_a_preset():
    assert {f"mass_{name}" for name in PUBLISHED} <= PRESETS.keys()


def test_recurrent_and_convolutional_sizes_follow_their_definitions():
    def lstm(inputs, width):
        return 4 * width * (inputs + width + 2)

    vocab = 30522
    assert count(built(PRESETS["mass_lstm_lm_base"])) == 2 * vocab * 512 + 2 * lstm(512, 512)
    assert count(built(PRESETS["mass_elmo_base"])) == vocab * (512 + 768) + 2 * (lstm(512, 768) + lstm(768, 768))
    convolutions = 2 * 807 * (4 * 128 + 1) + 8 * 2 * 807 * (4 * 807 + 1)
    assert count(built(PRESETS["mass_gated_cnn_9"])) == vocab * (128 + 807) + convolutions
