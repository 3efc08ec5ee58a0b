from dataclasses import replace

import pytest
import torch
from exchange import our_outputs
from networks import ROUTE, VOCAB, network, sentences

from mass.errors import UserError
from mass.interop.ctranslate2 import export
from mass.nn.network import Network
from mass.spec import EmbeddingSpec, FrameSpec, HeadSpec

ctranslate2 = pytest.importorskip("ctranslate2")

VOCABS = dict.fromkeys(ROUTE, VOCAB)
PRE_NORM = {"pre_norm": True, "final_norm": True}


def noisy(stack, embedding=None, decoder=None, **others):
    spec = replace(network(**stack).spec, **others)
    spec = replace(
        spec, embedding=EmbeddingSpec(dim=32, **embedding or {}), decoder=replace(spec.decoder, **decoder or {})
    )
    model = Network(spec).eval().requires_grad_(False)
    for weight in model.parameters():  # or biases at 0 and gains at 1 would hide a mix-up
        weight += 0.1 * torch.randn_like(weight)
    return model


def log_probabilities(model, source, target):
    frame = model.spec.frame
    source, inputs = (
        [VOCAB.bos] * frame.source_start + list(source),
        [getattr(VOCAB, frame.decoder_start), *target[:-1]],
    )
    return our_outputs(model, source, inputs, route=ROUTE)["lm"].log_softmax(1)


def words(ids):
    return [VOCAB.tokens[index] for index in ids[:-1]]


@pytest.mark.parametrize(
    "settings",
    [
        {"stack": {}},
        {"stack": PRE_NORM | {"activation": "gelu_tanh"}, "decoder": {"final_norm": False}},
        {"stack": {"positions": "learned", "activation": "gelu"}, "embedding": {"norm": True, "languages": True}},
        {"stack": {"positions": "none", "activation": "tanh"}, "embedding": {"scale": False}},
        {"stack": PRE_NORM | {"positions": "rotary", "gated": True, "activation": "gelu"}},
        {"stack": {"positions": "rotary", "gated": True}},
        {"stack": {}, "decoder": PRE_NORM | {"dim": 48, "heads": 3, "layers": 1}, "embedding": {"languages": True}},
        {
            "stack": PRE_NORM | {"positions": "relative", "norm": "rms", "bias": False, "scale_scores": False},
            "heads": {"lm": HeadSpec(scale=True)},
            "frame": FrameSpec(decoder_start="bos"),
        },
        {"stack": {"head_dim": 6, "positions": "rotary", "gated": True, "activation": "silu", "norm_eps": 0.1}},
        {"stack": {"head_dim": 12, "positions": "relative", "norm": "rms"}, "embedding": {"norm": True}},
        {
            "stack": {"positions": "sinusoidal_original", "shared_layers": True},
            "embedding": {"segments": 2},
            "heads": {"lm": HeadSpec(bias=True)},
            "frame": FrameSpec(source_start=True),
        },
    ],
    ids=[
        *("post-norm", "pre-norm", "learned", "no-positions", "rotary-geglu", "rotary-reglu", "unlike-decoder"),
        *("t5", "narrow-heads", "wide-heads", "shared-layers"),
    ],
)
def test_the_export_scores_and_decodes_as_our_model(settings, tmp_path):
    model = noisy(**settings)
    export(model.spec, model.state_dict(), VOCABS, ROUTE, tmp_path)
    translator = ctranslate2.Translator(str(tmp_path), intra_threads=1)
    sources, targets = sentences([4, 30, 11]), sentences([9, 3, 20], seed=1)

    scored = translator.score_batch([words(source) for source in sources], [words(target) for target in targets])
    found = translator.translate_batch(
        [words(source) for source in sources], beam_size=1, max_decoding_length=8, end_token="<pad>"
    )
    for source, target, score, result in zip(sources, targets, scored, found, strict=True):
        expected = log_probabilities(model, source, target)[range(len(target)), target]
        torch.testing.assert_close(torch.tensor(score.log_probs), expected, atol=1e-4, rtol=1e-4)
        greedy = [VOCAB.tokens.index(token) for token in result.hypotheses[0]]
        assert log_probabilities(model, source, [*greedy, VOCAB.eos]).argmax(1).tolist()[:-1] == greedy
        assert len(greedy) == 8


def test_quantizing_leaves_our_weights_alone(tmp_path):
    model = noisy({})
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    export(model.spec, model.state_dict(), VOCABS, ROUTE, tmp_path, quantization="int8")
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)
    assert ctranslate2.Translator(str(tmp_path)).compute_type.startswith("int8")


@pytest.mark.parametrize(
    ("stack", "name"),
    [
        ({"activation": "linear"}, "activation linear"),
        ({"final_norm": True}, "final norm"),
        ({"residual_attention": True}, "residual attention"),
        ({"mask": "causal"}, "causal encoder mask"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(stack, name, tmp_path):
    model = network(**stack)
    with pytest.raises(UserError, match=name):
        export(model.spec, model.state_dict(), VOCABS, ROUTE, tmp_path)
