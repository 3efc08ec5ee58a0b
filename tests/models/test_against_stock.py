"""The plugin's model beside fairseq's `transformer`, built from the same flags and given the same weights."""

from types import SimpleNamespace

import pytest
import torch
from fairseq import options
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.data.data_utils import collate_tokens
from fairseq.models.transformer import TransformerModel
from fairseq.sequence_generator import SequenceGenerator
from networks import ROUTE, VOCAB, batch, gradients, sentences

import mass
from mass.interop.fairseq_names import from_fairseq, stock_sides, to_fairseq
from mass.models._flags import spec_from_flags
from mass.models.view import RouteView
from mass.nn.network import Network
from mass.tasks._dictionary import MassDictionary

PRE_NORM = "--encoder-normalize-before --decoder-normalize-before"
SIZES = (
    "--encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 32 --encoder-ffn-embed-dim 48 --dropout 0 "
    "--encoder-attention-heads 4 --decoder-attention-heads 2 --share-decoder-input-output-embed --optimizer adam "
    "--max-tokens 100 --max-source-positions 200 --max-target-positions 200"
)


def as_ours(spec, stock_tensors):
    return from_fairseq(spec, stock_tensors, stock_sides(ROUTE), "stock")


def twins(flags):
    mass.register()
    dictionary = MassDictionary.of(VOCAB)
    task = SimpleNamespace(source_dictionary=dictionary, target_dictionary=dictionary)

    def parse(names):
        return options.parse_args_and_arch(options.get_training_parser(), f"data {names} {SIZES} {flags}".split())

    stock_args = parse("--arch transformer")
    torch.manual_seed(0)
    stock = TransformerModel.build_model(stock_args, task)
    for weight in stock.parameters():  # or biases at 0 and gains at 1 would hide a mix-up
        weight.data += 0.05 * torch.randn_like(weight)
    for side in (stock.encoder, stock.decoder):
        side.embed_tokens.weight.data[VOCAB.pad] = 0
    vocabs = dict.fromkeys(ROUTE, VOCAB)
    ours = Network(spec_from_flags(parse("--arch xtransformer --task xmasked_seq2seq"), vocabs, ["a"], ["b"]))
    ours.load_state_dict(as_ours(ours.spec, stock.state_dict()))
    return ours, stock, task


def padded(sequences, **options):
    return collate_tokens([torch.from_numpy(sequence) for sequence in sequences], VOCAB.pad, VOCAB.eos, **options)


@pytest.mark.parametrize("lengths", [[3, 9, 1, 6, 6], [7] * 4, [120, 5, 40], list(range(4, 45))], ids=len)
@pytest.mark.parametrize(
    "flags",
    [
        "",
        PRE_NORM,
        f"{PRE_NORM} --share-all-embeddings --no-decoder-final-norm --activation-fn gelu_accurate",
        "--encoder-learned-pos --decoder-learned-pos --layernorm-embedding --activation-fn gelu",
        "--no-scale-embedding --no-token-positional-embeddings --activation-fn tanh --checkpoint-activations",
    ],
)
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_loss_and_gradients_equal_stock(flags, lengths, smoothing):
    ours, stock, task = twins(flags)
    sources, targets = sentences(lengths), sentences(lengths[::-1], seed=1)
    net_input = {
        "src_tokens": padded(sources, left_pad=True),
        "src_lengths": torch.tensor(lengths),
        "prev_output_tokens": padded(targets, move_eos_to_beginning=True),
    }
    sample = {"net_input": net_input, "target": padded(targets), "ntokens": sum(lengths)}
    expected, size, log = LabelSmoothedCrossEntropyCriterion(task, False, smoothing, report_accuracy=True)(
        stock, sample
    )
    (expected / size).backward()

    loss = ours(batch(sources, targets), smoothing, count_correct=True)["lm"]
    (loss.total / size).backward()

    assert loss.total.item() / size == pytest.approx(expected.item() / size, abs=1e-5)
    assert loss.nll.item() / size == pytest.approx(log["nll_loss"].item() / size, abs=1e-5)
    assert loss.correct == log["n_correct"]
    every_name = stock.named_parameters(remove_duplicate=False)
    stock_gradients = as_ours(ours.spec, {name: weight.grad for name, weight in every_name if weight.grad is not None})
    assert len(gradients(ours)) == len(list(ours.parameters()))
    for name, gradient in gradients(ours).items():
        torch.testing.assert_close(gradient, stock_gradients[name], atol=1e-5, rtol=1e-4, msg=name)


@pytest.mark.parametrize("flags", ["", PRE_NORM, "--encoder-learned-pos --decoder-learned-pos"])
def test_fairseqs_search_finds_the_same_on_both(flags):
    ours, stock, task = twins(flags)
    dictionary = task.target_dictionary
    view = RouteView(ours.eval(), ROUTE, dictionary, dictionary, with_attention=True)
    lengths = [6, 12, 40]
    tokens = padded(sentences(lengths), left_pad=True)
    sample = {"net_input": {"src_tokens": tokens, "src_lengths": torch.tensor(lengths)}}
    found, expected = (
        SequenceGenerator([model], dictionary, beam_size=3, max_len_b=9, no_repeat_ngram_size=2).generate([], sample)
        for model in (view, stock)
    )
    for hypotheses, stock_hypotheses in zip(found, expected, strict=True):
        for one, other in zip(hypotheses, stock_hypotheses, strict=True):
            assert one["tokens"].tolist() == other["tokens"].tolist()
            torch.testing.assert_close(one["positional_scores"], other["positional_scores"], atol=1e-4, rtol=0)
            torch.testing.assert_close(one["attention"], other["attention"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("flags", [PRE_NORM, "--encoder-learned-pos --decoder-learned-pos --layernorm-embedding"])
def test_our_weights_load_into_stock(flags):
    ours, stock, _ = twins(flags)
    tokens = padded(sentences([6, 12]), left_pad=True), torch.tensor([6, 12]), padded(sentences([5, 5], seed=1))
    expected, _ = stock(*tokens)
    for weight in stock.parameters():
        weight.data.zero_()
    stock.load_state_dict(to_fairseq(ours.spec, ours.state_dict(), ROUTE))
    torch.testing.assert_close(stock(*tokens)[0], expected)
