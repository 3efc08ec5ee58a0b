"""Every family against Transformers, on tiny random models."""

import json
from dataclasses import replace

import pytest
import safetensors.torch
import torch
import transformers
from exchange import assert_agree, load_strictly, shaken
from networks import ROUTE, VOCAB, network

import mass
from mass.errors import UserError
from mass.interop.hf.export import export
from mass.interop.hf.files import read_weights
from mass.interop.hf.load import import_model
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, EmbeddingSpec, HeadSpec
from mass.text.json_values import read_json
from mass.vocab import BERT_SPECIALS, Vocab
from mass.zoo.blueprint import Blueprint
from mass.zoo.presets import PRESETS

SOURCE, TARGET, SECOND_TEXT = [0, *range(10, 50), 2], [2, *range(60, 95)], 17
INPUTS = SOURCE, TARGET, SECOND_TEXT
IDS = {"vocab_size": len(VOCAB), "pad_token_id": VOCAB.pad, "bos_token_id": VOCAB.bos, "eos_token_id": VOCAB.eos}
LABELS = {"id2label": {0: "good", 1: "bad", 2: "好"}}
BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
ALBERT = BERT | {"embedding_size": 8}
DISTILBERT = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
GPT2 = {"n_embd": 16, "n_layer": 2, "n_head": 2}
T5 = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "num_heads": 3, "decoder_start_token_id": 0}
BART = {"d_model": 16, "max_position_embeddings": 64, "decoder_start_token_id": 2} | {
    f"{side}_{name}": size
    for side, sizes in (("encoder", (2, 2, 24)), ("decoder", (1, 4, 20)))
    for name, size in zip(("layers", "attention_heads", "ffn_dim"), sizes, strict=True)
}
SCORE = {"id2label": {0: "score"}}
MULTI_LABEL = LABELS | {"problem_type": "multi_label_classification"}
UNTIED = {"tie_word_embeddings": False}
MODELS = [
    ("BertForPreTraining", BERT),
    ("BertForMaskedLM", BERT | UNTIED | {"hidden_act": "relu", "layer_norm_eps": 1e-3}),
    ("BertForSequenceClassification", BERT | LABELS),
    ("BertModel", BERT),
    ("DistilBertForMaskedLM", DISTILBERT),
    ("DistilBertForSequenceClassification", DISTILBERT | LABELS),
    ("RobertaForMaskedLM", BERT | {"type_vocab_size": 1}),
    ("RobertaForSequenceClassification", BERT | LABELS | {"type_vocab_size": 2}),
    ("XLMRobertaForMaskedLM", BERT | {"type_vocab_size": 1}),
    ("AlbertForPreTraining", ALBERT),
    ("AlbertForSequenceClassification", ALBERT | LABELS),
    ("BertForSequenceClassification", BERT | SCORE),
    ("RobertaForSequenceClassification", BERT | MULTI_LABEL),
    ("DistilBertForSequenceClassification", DISTILBERT | SCORE | {"problem_type": "multi_label_classification"}),
    *(
        (f"{family}For{task}", options)
        for family, options in {"Bert": BERT, "DistilBert": DISTILBERT, "Roberta": BERT, "Albert": ALBERT}.items()
        for task in ("MultipleChoice", "QuestionAnswering")
    ),
    ("GPT2LMHeadModel", GPT2),
    ("GPT2LMHeadModel", GPT2 | UNTIED | {"n_inner": 24, "scale_attn_weights": False}),
    ("T5ForConditionalGeneration", T5 | {"num_decoder_layers": 1}),
    ("T5ForConditionalGeneration", T5 | UNTIED | {"feed_forward_proj": "gated-gelu"}),
    ("BartForConditionalGeneration", BART),
    ("PegasusForConditionalGeneration", BART | {"scale_embedding": True, "activation_function": "relu"}),
    ("MarianMTModel", BART | {"scale_embedding": True, "activation_function": "swish"}),
]


def theirs(class_name, options):
    kind = getattr(transformers, class_name)
    torch.manual_seed(0)
    return shaken(kind(kind.config_class(**IDS, **options)))


def read(folder, vocab=VOCAB):
    spec, weights = import_model(read_json(folder / "config.json"), {}, read_weights(folder), vocab, "the model")
    model = Network(spec).eval().requires_grad_(False)
    model.load_state_dict(weights)
    return model


def write(model, folder, vocab=VOCAB):
    folder.mkdir(exist_ok=True)
    return export(model.spec, model.state_dict(), {ANY_LANGUAGE: vocab}, ONE_LANGUAGE, folder)


@pytest.mark.parametrize(("class_name", "options"), MODELS, ids=[name for name, _ in MODELS])
def test_a_model_comes_in_and_goes_out_unchanged(class_name, options, tmp_path):
    original = theirs(class_name, options)
    if class_name.startswith("Pegasus"):
        original.final_logits_bias.normal_()
    if options.get("feed_forward_proj"):  # Transformers ties a new T5's output, though not a stored one's
        original.lm_head.weight = torch.nn.Parameter(torch.randn_like(original.lm_head.weight), requires_grad=False)
    original.save_pretrained(tmp_path / "in")
    vocab = replace(VOCAB, tokens=(*VOCAB.tokens[:-1], "▁")) if class_name.startswith("XLM") else VOCAB
    ours = read(tmp_path / "in", vocab)
    assert_agree(ours, original, *INPUTS)

    write(ours, tmp_path / "out", vocab)
    exported = load_strictly(tmp_path / "out")
    assert type(exported) is type(original)
    assert exported.config.id2label == original.config.id2label
    assert_agree(ours, exported, *INPUTS)
    again = read(tmp_path / "out", vocab)
    assert again.spec == ours.spec
    torch.testing.assert_close(again.state_dict(), ours.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("family", "options", "head", "task"),
    [
        ("DistilBert", DISTILBERT, "cls", "SequenceClassification"),
        ("DistilBert", DISTILBERT, "choice", "MultipleChoice"),
        ("Roberta", BERT, "number", "SequenceClassification"),
        ("Bert", BERT, "labels", "SequenceClassification"),
        ("Bert", BERT, "span", "QuestionAnswering"),
    ],
)
def test_a_masked_lm_stays_in_its_family_when_it_gets_a_new_head(family, options, head, task, tmp_path):
    theirs(f"{family}ForMaskedLM", options).save_pretrained(tmp_path)
    spec = Blueprint.of(read(tmp_path).spec).spec({ANY_LANGUAGE: VOCAB}, [head], ("no", "yes"))
    model = shaken(Network(replace(spec, training=replace(spec.training, sample_length=48))))
    write(model, tmp_path / "out")
    exported = load_strictly(tmp_path / "out")
    assert type(exported).__name__ == f"{family}For{task}"
    assert_agree(model, exported, *INPUTS)
    assert read(tmp_path / "out").spec == model.spec


def preset(family, **switches):
    row = PRESETS[f"mass_{family}_toy"]
    objective = OBJECTIVES[row.task]
    heads = objective.heads(Settings(**objective.defaults))
    return shaken(Network(row.blueprint.but(**switches).spec({ANY_LANGUAGE: VOCAB}, heads, ("no", "yes"))))


@pytest.mark.parametrize(
    ("family", "switches", "expected"),
    [
        *((name, {}, "BERT") for name in ("bert", "roberta", "bert_cls")),
        ("bert_cls", {"segments": 0, "positions": "sinusoidal"}, "BERT"),
        ("albert", {"tie_output": False}, "ALBERT"),
        ("gpt2", {}, "GPT-2"),
        ("t5", {}, "T5"),
        ("t5_v1_1", {}, "T5 v1.1"),
        ("t5_v1_1", {"activation_fn": "gelu", "scale_output": True}, "T5 v1.1"),
        ("pegasus", {}, "PEGASUS"),
        ("bart", {"max_target_positions": 48}, "BART"),
    ],
)
def test_a_preset_exports_as_the_family_of_its_switches(family, switches, expected, tmp_path):
    model = preset(family, **switches)
    assert write(model, tmp_path).name == expected
    assert_agree(model, load_strictly(tmp_path), *INPUTS)
    again = read(tmp_path)
    assert (again.spec.frame, again.spec.encoder.positions) == (model.spec.frame, model.spec.encoder.positions)
    assert_agree(again, load_strictly(tmp_path), *INPUTS)


@pytest.mark.parametrize(
    ("family", "switches", "message"),
    [
        ("lstm_lm", {}, "recurrent encoder"),
        ("gated_cnn", {}, "convolutional encoder"),
        ("realformer", {}, "residual_attention is True.*--no-residual-attention"),
        ("gpt", {}, "nearest is GPT-2.*--no-embedding-norm --pre-norm"),
        ("prefix_lm", {}, "mask is prefix"),
        ("bert_cls", {"pooling": "mean"}, "--pooling first"),
        ("bert_cls", {"pooler_layer": False}, "--pooler-layer.*--to onnx"),
        ("bart", {"positions": "rotary"}, "--positions learned"),
        ("bert", {"shared_layers": True}, "shared_layers|factorized"),
        ("t5", {"output_bias": True}, "--no-output-bias"),
    ],
)
def test_what_no_family_computes_is_refused_by_name(family, switches, message, tmp_path):
    with pytest.raises(UserError, match=message):
        write(preset(family, **switches), tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("sizes", [(100, 120), (120, 100)])
@pytest.mark.parametrize(
    ("stack", "embedding", "head", "expected"),
    [
        ({}, {}, {}, "FSMT"),
        ({"positions": "learned"}, {"languages": True}, {}, "FSMT"),
        ({"positions": "sinusoidal_original"}, {}, {"bias": True}, "Marian"),
        ({"pre_norm": True, "final_norm": True, "positions": "learned"}, {}, {}, "PEGASUS"),
        ({}, {"norm": True}, {}, "BART"),  # the mt preset
    ],
)
def test_a_translation_model_with_two_dictionaries_exports(stack, embedding, head, expected, sizes, tmp_path):
    vocabs = {lang: Vocab.of({f"w{i}": 1 for i in range(size - 5)}) for lang, size in zip(ROUTE, sizes, strict=True)}
    spec = network(max_length=64, **stack).spec
    languages = {
        lang: replace(language, vocab_size=len(vocabs[lang]), decoder=lang if lang == ROUTE.target else None)
        for lang, language in spec.languages.items()
    }
    spec = replace(spec, languages=languages, embedding=EmbeddingSpec(32, **embedding), heads={"lm": HeadSpec(**head)})
    model = shaken(Network(spec))
    assert export(spec, model.state_dict(), vocabs, ROUTE, tmp_path).name == expected
    exported = load_strictly(tmp_path)
    assert_agree(model, exported, SOURCE, TARGET, route=ROUTE, atol=3e-4)
    written = exported.generate(torch.tensor([SOURCE]), max_new_tokens=3)[0].tolist()
    assert written[0] == VOCAB.eos
    assert max(written) < sizes[1]


def test_rotary_translation_models_are_told_what_would_fit(tmp_path):
    model = network(positions="rotary", pre_norm=True, final_norm=True)
    with pytest.raises(UserError, match=r"positions is rotary.*--encoder-learned-pos"):
        export(model.spec, model.state_dict(), dict.fromkeys(ROUTE, VOCAB), ROUTE, tmp_path)


@pytest.fixture
def bert(tmp_path):
    """A model, and a function that rewrites its files in `tmp_path`."""
    model = theirs("BertForMaskedLM", BERT)
    model.save_pretrained(tmp_path)

    def rewrite(tensors=lambda tensors: tensors, **options):
        weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
        weights.write_bytes(safetensors.torch.save(tensors(safetensors.torch.load(weights.read_bytes()))))
        config.write_text(json.dumps(read_json(config) | options))

    return model, rewrite


def test_old_pickles_and_shards_load(bert, tmp_path):
    model, _ = bert
    model.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 1
    assert_agree(read(tmp_path / "shards"), model, *INPUTS)

    old = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.half()
           for name, tensor in model.state_dict().items()}  # fmt: skip
    torch.save(old | {"bert.embeddings.position_ids": torch.arange(512)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    ours = read(tmp_path)
    assert ours.spec.languages[ANY_LANGUAGE].output_table is None
    assert_agree(ours, model.half().float(), *INPUTS)


@pytest.mark.pitfall
def test_older_names_of_norms_change_nothing_and_foreign_names_are_refused(bert, tmp_path):
    def states():
        return mass.load(tmp_path).encode(["w7 w20 w9"])[0]

    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, *VOCAB.tokens[5:]]))
    expected, rewrite = states(), bert[1]
    rewrite(lambda t: {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t[k] for k in t})
    assert b"LayerNorm.gamma" in (tmp_path / "model.safetensors").read_bytes()
    assert torch.equal(states(), expected)
    rewrite(lambda tensors: {f"other.{name}": tensor for name, tensor in tensors.items()})
    with pytest.raises(UserError, match="lacks the tensor"):
        states()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tensors": lambda t: t | {"bert.adapter.weight": torch.ones(1)}}, "bert.adapter.weight, which has no place"),
        (
            {"tensors": lambda t: {k: v for k, v in t.items() if "1.attention.self.key.w" not in k}},
            "lacks .*key.weight",
        ),
        ({"num_hidden_layers": 1}, "encoder.layer.1.*no place"),
        ({"intermediate_size": 8}, r"intermediate.dense.weight of shape \[24, 16\]"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type to 'relative_key'"),
        ({"hidden_act": "mish"}, "hidden_act to 'mish'"),
        ({"hidden_size": "16"}, "hidden_size to '16'"),
        ({"is_decoder": True}, "is_decoder"),
        ({"tie_word_embeddings": False}, "lacks the tensor cls.predictions.decoder.weight"),
        ({"model_type": "llama"}, "model_type 'llama'"),
    ],
)
def test_what_does_not_fit_is_named(bert, change, message, tmp_path):
    bert[1](**change)
    with pytest.raises(UserError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("class_name", "options"),
    [
        ("BertForTokenClassification", LABELS),
        ("BertForSequenceClassification", LABELS | {"problem_type": "regression"}),
    ],
)
def test_a_head_without_a_place_is_reported_as_dropped(class_name, options, tmp_path, caplog):
    model = theirs(class_name, BERT | options)
    model.save_pretrained(tmp_path)
    ours = read(tmp_path)
    assert not ours.spec.heads
    assert "dropped classifier.bias, classifier.weight" in caplog.text
    assert_agree(ours, model.bert, *INPUTS)
