import pytest
import torch
from fairseq import options
from summarizers import BERT

import mass
from mass.errors import UserError
from mass.models._flags import flags_of_spec, spec_from_flags
from mass.nn.network import Network
from mass.vocab import Vocab

FULL_SIZE = Vocab.of_bert([*BERT.tokens, *map(str, range(30522 - len(BERT)))])
LIMITS = "--max-source-positions=512 --max-target-positions=512"


def spec_of(flags, vocab=BERT, route=("src", "tgt")):
    mass.register()
    line = f"data --task translation_mass --optimizer adam --max-tokens 100 {LIMITS} {flags}"
    args = options.parse_args_and_arch(options.get_training_parser(), line.split())
    return spec_from_flags(args, dict.fromkeys(route, vocab), route[:1], route[1:])


@pytest.mark.parametrize(
    ("size", "millions", "stack", "dropouts"),
    [
        ("", 91, (6, 512, 2048, 8, "relu"), (0.1, 0, 0)),
        ("_base", 123, (6, 768, 3072, 12, "gelu"), (0.1, 0.1, 0.1)),
        ("_middle", 208, (6, 1024, 4096, 16, "gelu"), (0.1, 0.1, 0.1)),
        ("_big", 385, (12, 1024, 4096, 16, "gelu"), (0.1, 0.1, 0.1)),
    ],
)
def test_the_architectures_are_the_published_ones(size, millions, stack, dropouts):
    spec = spec_of(f"--arch transformer_mass{size}", FULL_SIZE)
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Network(spec).parameters()) // 10**6 == millions
    for side in spec.encoder, spec.decoder:
        assert (side.layers, side.dim, side.ffn_dim, side.heads, side.activation) == stack
        assert (side.positions, side.pre_norm, side.final_norm) == ("learned", False, False)
    assert (spec.embedding.norm, spec.embedding.scale) == (True, True)
    assert (spec.training.dropout, spec.training.attention_dropout, spec.training.activation_dropout) == dropouts


@pytest.mark.parametrize("route", [("src", "tgt"), ("one", "one")])
@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ("transformer_mass", 3),
        ("transformer_mass --share-decoder-input-output-embed", 2),
        ("transformer_mass --share-all-embeddings", 1),
        ("transformer_mass_base", 1),
        ("transformer_mass_base --untie-embeddings", 3),
    ],
)
def test_tying_follows_the_flags_and_can_be_told_from_the_spec(flags, count, route):
    spec = spec_of(f"--arch {flags}", route=route)
    assert len({key for language in spec.languages.values() for key in language.tables.values()}) == count
    again = " ".join(f"--{name} {value or ''}" for name, value in flags_of_spec(spec).items())
    assert spec_of(f"--arch xtransformer {again}", route=route).languages == spec.languages


def test_tying_and_untying_contradict():
    with pytest.raises(UserError, match="contradicts"):
        spec_of("--arch transformer_mass --share-all-embeddings --untie-embeddings")
