"""A tiny BERT vocabulary, text in it, and weights laid out as the summarization program of MASS saves them."""

from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import torch
from networks import old_fairseq_state

from mass.vocab import Vocab

WORDS = [*"abcdefghijklmnopqrstuvwxyz", "##a", "##b", "cat", "dog", "##s", "."]
BERT = Vocab.of_bert(["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused1]", *WORDS])


def text(lines, length, seed=0):
    rng = np.random.default_rng(seed)
    return "".join(" ".join(["cat", *rng.choice(WORDS, length - 1)]) + "\n" for _ in range(lines))


def write_corpora(folder):
    """`mono/` and `para/`, as the commands of the program name them."""
    for name in "mono", "para":
        (folder / name).mkdir(parents=True)
    for seed, (split, lines) in enumerate({"train": 60, "valid": 6, "test": 4}.items()):
        (folder / f"mono/{split}.txt").write_text(text(lines, 19, seed))
        (folder / f"para/{split}.src").write_text(text(lines, 12, seed))
        (folder / f"para/{split}.tgt").write_text(text(lines, 4, seed))


def stock_model(vocab=BERT, *, tied=True, layers=1, dim=32, heads=2, activation="gelu", positions=512):
    """fairseq's own Transformer, with the flags that make it the program's model, and those flags."""
    from fairseq.models.transformer import TransformerModel

    from mass.tasks._dictionary import MassDictionary

    sizes = {"layers": layers, "embed_dim": dim, "ffn_embed_dim": 64, "attention_heads": heads, "learned_pos": True}
    flags = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in sizes.items()}
    flags |= {"max_source_positions": positions, "max_target_positions": positions, "activation_fn": activation}
    flags |= {"share_all_embeddings": tied, "layernorm_embedding": True}
    dictionary = MassDictionary.of(vocab)
    torch.manual_seed(0)
    task = SimpleNamespace(source_dictionary=dictionary, target_dictionary=dictionary)
    stock = TransformerModel.build_model(Namespace(**flags), task).eval().requires_grad_(False)
    for weight in stock.parameters():  # or biases at 0 and gains at 1 would hide a mix-up
        weight += 0.5 * dim**-0.5 * torch.randn_like(weight)
    return stock, flags


def bare_state_dict(stock):
    state = old_fairseq_state(stock)
    tensors = {key.replace("layernorm_embedding", "emb_layer_norm"): tensor for key, tensor in state.items()}
    output = tensors.pop("decoder.output_projection.weight")
    return tensors if stock.decoder.share_input_output_embed else tensors | {"decoder.embed_out": output}
