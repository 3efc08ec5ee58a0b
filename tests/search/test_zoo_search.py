"""The search of every kind of model that generates, against teacher forcing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from fairseq.sequence_scorer import SequenceScorer
from networks import VOCAB, sentences

from mass.batch import pack
from mass.errors import UserError
from mass.example import Example, Target
from mass.models.view import RouteView
from mass.nn.network import Network
from mass.search.options import SearchOptions
from mass.search.run import search_all
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, FrameSpec
from mass.tasks._dictionary import MassDictionary
from mass.zoo.presets import PRESETS

SOURCES = sentences([6, 12, 30, 2, 9, 9])
BART = FrameSpec(source_start=True, decoder_start="eos", target_start=True)
NO_START = replace(VOCAB, bos=VOCAB.pad)
ONLY_END = replace(VOCAB, bos=VOCAB.eos, pad=VOCAB.eos, unk=VOCAB.eos, mask=VOCAB.eos)


def random_model(family, frame=None, heads=("lm",), transform=False, **flags):
    torch.manual_seed(0)
    blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(**{"max_source_positions": 48, **flags})
    spec = blueprint.spec({ANY_LANGUAGE: VOCAB}, heads, labels=("a", "b"))
    spec = replace(spec, frame=frame or spec.frame)
    if transform:
        spec = replace(spec, heads={"lm": replace(spec.heads["lm"], transform=True)})
    network = Network(spec).eval().requires_grad_(False)
    for name, weight in network.named_parameters():
        if "relative" in name or name == "heads.lm.bias":  # these start at zero
            weight.normal_()
    return network


def search(network, vocab=VOCAB, sources=SOURCES, **settings):
    options = SearchOptions(**{"max_length_b": 7, "beam": 3, "nbest": 3, **settings})
    return search_all([network], ONE_LANGUAGE, vocab, sources, options)


def forced_log_prob(network, vocab, source, output):
    spec, frame = network.spec, network.spec.frame
    read = [vocab.bos] * frame.source_start + source.tolist()
    if spec.decoder:
        opening = [getattr(vocab, frame.decoder_start)] + [vocab.bos] * frame.target_start
        target = Target(output, at=len(opening) - 1 + np.arange(len(output)))
        example = Example(np.array(read), {"lm": target}, np.array([*opening, *output[:-1]]))
    else:
        is_pair = spec.encoder.mask == "prefix"
        prompt = read if is_pair else read[:-1]
        target = Target(output, at=len(prompt) - 1 + np.arange(len(output)))
        example = Example(
            np.array([*prompt, *output[:-1]]), {"lm": target}, second_text=len(prompt) if is_pair else None
        )
    return -float(network(pack([example], "", ONE_LANGUAGE))["lm"].nll)


MODELS = {
    "t5": ("t5", {"frame": FrameSpec(decoder_start="bos")}, NO_START),
    "narrow heads": ("t5_v1_1", {}, VOCAB),
    "bart": ("bart", {"frame": BART}, VOCAB),
    "shared layers": ("pegasus", {"shared_layers": True, "residual_attention": True, "transform": True}, VOCAB),
    "recurrent encoder": ("mt", {"encoder": "lstm"}, ONLY_END),
    "gpt2": ("gpt2", {"frame": FrameSpec()}, ONLY_END),
    "rotary": ("gpt", {"positions": "rotary", "head_dim": 8, "output_bias": True}, VOCAB),
    "relative": ("gpt2", {"positions": "relative", "residual_attention": True, "shared_layers": True}, VOCAB),
    "prefix": ("prefix_lm", {}, VOCAB),
    "relative prefix": ("prefix_lm", {"positions": "relative", "scale_scores": False}, VOCAB),
    "lstm": ("lstm_lm", {"positions": "learned"}, VOCAB),
    "gru": ("gru_lm", {"embedding_dim": 16, "factorized_embedding": True}, VOCAB),
    "rnn": ("lstm_lm", {"encoder": "rnn"}, VOCAB),
    "cnn": ("gated_cnn", {}, VOCAB),
}


@pytest.mark.parametrize("name", MODELS)
def test_scores_are_those_of_teacher_forcing_in_any_batch(name):
    family, flags, vocab = MODELS[name]
    network = random_model(family, **flags)
    for settings in {}, {"sample": True, "seed": 1, "unknown_penalty": np.inf}:
        together = search(network, vocab, **settings)
        for source, best in zip(SOURCES, together, strict=True):
            expected = [forced_log_prob(network, vocab, source, h.tokens) / len(h.tokens) for h in best]
            assert [h.score for h in best] == pytest.approx(expected, abs=1e-4)
        alone = search(network, vocab, batch_tokens=1, **settings)
        assert [h.tokens.tolist() for b in together for h in b] == [h.tokens.tolist() for b in alone for h in b]


@pytest.mark.parametrize(("family", "lengths"), [("gpt2", [42, 36, 18]), ("prefix_lm", [41, 35, 17])])
def test_a_prompt_and_its_output_fit_the_model_together(family, lengths):
    never_ends = random_model(family, output_bias=True)
    never_ends.heads["lm"].bias[VOCAB.eos] = -50
    found = search(never_ends, sources=SOURCES[:3], beam=1, nbest=1, max_length_b=100)
    assert [len(best.tokens) - 1 for (best,) in found] == lengths


def test_an_ensemble_of_language_models_of_different_kinds():
    networks, options = [random_model("gpt2"), random_model("lstm_lm")], SearchOptions(beam=1, max_length_b=1)
    ((best,),) = search_all(networks, ONE_LANGUAGE, VOCAB, SOURCES[:1], options)
    members = [np.exp(forced_log_prob(network, VOCAB, SOURCES[0], best.tokens[:1])) for network in networks]
    assert np.exp(best.totals[0]) == pytest.approx(np.mean(members), rel=1e-4)
    with pytest.raises(UserError, match="different special tokens"):
        search_all([networks[0], random_model("bart")], ONE_LANGUAGE, VOCAB, SOURCES, options)


@pytest.mark.parametrize(
    ("family", "heads", "reason"),
    [
        ("elmo", ("lm", "lm_backward"), "bi-LM"),
        ("bert", ("mlm",), "masked LM"),
        ("lstm_cls", ("cls",), "classifier"),
        *(
            ("bert", (head,), "fine-tuned encoder. Use `mass predict`")
            for head in ("labels", "number", "choice", "span")
        ),
    ],
)
def test_other_models_refuse(family, heads, reason):
    with pytest.raises(UserError, match=f"cannot generate: it is a {reason}"):
        search(random_model(family, heads=heads))


def padded(rows, left):
    tensors = [torch.from_numpy(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, VOCAB.pad, "left" if left else "right")


@pytest.mark.parametrize("name", ["t5", "bart", "narrow heads"])
def test_fairseqs_search_and_scorer_agree(name):
    family, flags, vocab = MODELS[name]
    network, dictionary = random_model(family, **flags), MassDictionary.of(vocab)
    views = [RouteView(network, ONE_LANGUAGE, dictionary, dictionary, with_attention=True)]
    ours = [best[0] for best in search(network, vocab)]
    inputs = {"src_tokens": padded(SOURCES, left=True)}
    generated = SequenceGenerator(views, dictionary, beam_size=3, max_len_b=7).generate(views, {"net_input": inputs})
    assert [best[0]["tokens"].tolist() for best in generated] == [h.tokens.tolist() for h in ours]
    assert (generated[0][0]["attention"].sum(1) > 0).tolist() == [False] * 24 + [True] * 6

    inputs |= {"src_lengths": None, "prev_output_tokens": padded([np.roll(h.tokens, 1) for h in ours], left=False)}
    sample = {"net_input": inputs, "target": padded([h.tokens for h in ours], left=False)}
    scored = SequenceScorer(dictionary).generate(views, sample)
    assert [float(best[0]["score"]) for best in scored] == pytest.approx([h.score for h in ours], abs=1e-4)


@pytest.mark.parametrize(("family", "vocab", "lack"), [("gpt2", VOCAB, "decoder"), ("bart", ONLY_END, "padding token")])
def test_fairseqs_search_refuses_what_it_cannot_do(family, vocab, lack):
    with pytest.raises(UserError, match=f"need a {lack}"):
        RouteView(random_model(family), ONE_LANGUAGE, *[MassDictionary.of(vocab)] * 2)
