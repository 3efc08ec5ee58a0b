"""Weights in the layout of the summarization program, built here from fairseq's own Transformer."""

from argparse import Namespace

import pytest
import torch
from fairseq.data.data_utils import collate_tokens
from summarizers import BERT, bare_state_dict, stock_model, text

import mass
from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel
from mass.interop.fairseq_names import to_fairseq
from mass.interop.summarizer import PRETRAINED
from mass.models.view import RouteView
from mass.spec import Route
from mass.tasks._dictionary import MassDictionary
from mass.vocab import Vocab

ROUTE = Route("src", "tgt")


def checkpoint(stock, flags, **languages):
    return {"args": Namespace(arch="transformer_mass", **flags, **languages), "model": bare_state_dict(stock)}


def fine_tuned(**settings):
    stock, flags = stock_model(**settings)
    return stock, checkpoint(stock, flags, source_lang="src", target_lang="tgt")


@pytest.fixture
def converted(tmp_path):
    def run(state, vocab=BERT, to="mass"):
        vocab.save(tmp_path / "dict.txt")
        torch.save(state, tmp_path / "original.pt", _use_new_zipfile_serialization=False)
        convert(tmp_path / "original.pt", to, tmp_path / to, TextFiles(tmp_path))
        return StoredModel.read(tmp_path / to) if to == "mass" else tmp_path / to

    return run


def padded(lengths, **options):
    lines = [torch.tensor(BERT.encode(text(1, length, seed=length).split())) for length in lengths]
    return collate_tokens(lines, BERT.pad, BERT.eos, **options)


def assert_same_logits(model, route, stock):
    sources, inputs = padded([511, 5, 30], left_pad=True), padded([9, 511, 2], move_eos_to_beginning=True)
    dictionary = MassDictionary.of(BERT)
    view = RouteView(model.network(), route, dictionary, dictionary)
    found, expected = (side(sources, src_lengths=None, prev_output_tokens=inputs)[0] for side in (view, stock))
    torch.testing.assert_close(found[inputs != BERT.pad], expected[inputs != BERT.pad], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dim", "heads"), [(768, 12), (1024, 16)])
def test_a_released_state_dict_gives_the_logits_of_the_stock_transformer(converted, dim, heads):
    stock, _ = stock_model(dim=dim, heads=heads)
    state = bare_state_dict(stock)
    assert state["decoder.embed_positions.weight"].shape == (513, dim)
    assert state["decoder.layers.0.encoder_attn.in_proj_weight"].shape == (3 * dim, dim)
    model = converted(state)
    assert_same_logits(model, PRETRAINED, stock)
    assert (model.directions, sum(name.startswith("tables") for name in model.weights)) == ([], 1)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("route", [PRETRAINED, ROUTE], ids=["pre-trained", "fine-tuned"])
def test_a_checkpoint_gives_them_too_and_goes_back_into_stock(converted, route, tied):
    stock, flags = stock_model(tied=tied, layers=2, heads=4, activation="relu")
    languages = {"source_lang": "src", "target_lang": "tgt"} if route == ROUTE else {}
    model = converted(checkpoint(stock, flags, **languages))
    assert_same_logits(model, route, stock)
    assert model.directions == [ROUTE][: len(languages)]
    for weight in stock.parameters():
        weight.zero_()
    stock.load_state_dict(to_fairseq(model.spec, model.weights, route, BERT.pad))
    assert_same_logits(model, route, stock)


def test_our_search_and_ctranslate2_score_as_the_untied_stock_model(converted, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    stock, state = fine_tuned(tied=False)
    converted(state)
    generator = mass.load(tmp_path / "mass", device="cpu")
    translator = ctranslate2.Translator(str(converted(state, to="ctranslate2")), intra_threads=1)
    pieces = ["cat", "##s", "a", "dog", "."]

    def log_probabilities(output):
        source, target = (torch.tensor([BERT.encode(tokens)]) for tokens in (pieces, output))
        return stock(source, None, target.roll(1))[0].log_softmax(2).gather(2, target[..., None]).flatten()

    (scored,) = translator.score_batch([pieces], [["dog", "##s"]])
    assert scored.log_probs == pytest.approx(log_probabilities(["dog", "##s"]).tolist(), abs=1e-4)
    # Raw text must reach the model as those pieces. With no room for a word, the score is that of the end token.
    ((found,),) = generator.stream(["Cats a DOG."], min_length=0, max_length_b=0)
    assert found.score == pytest.approx(log_probabilities([]).item(), abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decoder.extra": torch.ones(2)}, "decoder.extra, which has no place"),
        ({"decoder.emb_layer_norm.bias": None}, "lacks the tensor decoder.layernorm_embedding.bias"),
        ({"decoder.embed_positions.weight": None}, "lacks the tensor decoder.embed_positions.weight"),
        ({"encoder.layers.0.fc2.bias": torch.ones(3)}, r"of shape \[3\]"),
        ({"encoder.embed_tokens.weight": torch.ones(7, 32)}, "of 7 tokens, but this dictionary has 39"),
    ],
)
def test_what_does_not_fit_is_refused(converted, change, message):
    _, state = fine_tuned()
    state["model"] = {key: value for key, value in (state["model"] | change).items() if value is not None}
    with pytest.raises(UserError, match=message):
        converted(state)


def test_what_cannot_be_known_is_not_guessed(converted, tmp_path):
    _, state = fine_tuned()
    with pytest.raises(UserError, match="its heads are not known"):
        converted(state["model"])
    with pytest.raises(UserError, match="of another kind"):
        converted(state, Vocab.of(dict.fromkeys(BERT.tokens[5:], 1)))
    with pytest.raises(UserError, match="mass convert"):
        Checkpoint.read(tmp_path / "original.pt", "--path")
