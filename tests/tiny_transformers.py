"""Tiny random Transformers models with their tokenizers, and assertions that we compute the same as they do."""

import json
from string import ascii_letters

import pytest
import tokenizers
import torch
import transformers
from exchange import shaken

import mass

WORDS = ["the", "The", "rain", "Rain", "fell", "on", "cafe", "café", "hill"]
CHARACTERS = [*ascii_letters, *"é.,[]<>/12_"]
LONG_TEXT = "The rain fell on the café, Rain fell on the hill. the rain fell on the cafe"
TEXTS = ["The Rain fell.", "on the  café hill", LONG_TEXT]
PAIRS = [("The rain", "fell on the hill."), (LONG_TEXT, LONG_TEXT + " on the hill"), (LONG_TEXT, "Rain")]

_BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
_BART = {"d_model": 16, "max_position_embeddings": 128} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}
MODELS = {
    "bert": ("BertForSequenceClassification", _BERT),
    "roberta": ("RobertaForSequenceClassification", _BERT),
    "xlm-roberta": ("XLMRobertaForSequenceClassification", _BERT),
    "albert": ("AlbertForSequenceClassification", _BERT | {"embedding_size": 8}),
    "distilbert": ("DistilBertForSequenceClassification", {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 24}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 16, "n_layer": 1, "n_head": 2, "tie_word_embeddings": False}),
    "t5": ("T5ForConditionalGeneration", {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}),
    "bart": ("BartForConditionalGeneration", _BART),
    "pegasus": ("PegasusForConditionalGeneration", _BART),
}
TOKENIZERS = ("bert", "roberta", "gpt2", "xlm-roberta", "albert", "t5", "pegasus")


def build_tokenizer(family, **options):
    if family == "bert":
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *CHARACTERS, *(f"##{c}" for c in CHARACTERS)]
        return transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}, **options)
    if family in ("roberta", "gpt2"):
        merges = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("i", "n"), ("a", "in"), ("l", "l")]
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"] if family == "roberta" else ["<|endoftext|>"]
        tokens = [*specials, *CHARACTERS, *"ĠÃ©", *map("".join, merges)]
        kind = transformers.RobertaTokenizer if family == "roberta" else transformers.GPT2Tokenizer
        return kind(
            {token: index for index, token in enumerate(tokens) if token != "é"} | {"é": tokens.index("é")},
            merges,
            **options,
        )
    kind, specials, defaults = {
        "xlm-roberta": (transformers.XLMRobertaTokenizer, "<s> <pad> </s> <unk> <mask>", {}),
        "albert": (transformers.AlbertTokenizer, "<pad> <unk> [CLS] [SEP] [MASK]", {}),
        "t5": (transformers.T5Tokenizer, "<pad> </s> <unk>", {"extra_ids": 0}),
        "pegasus": (transformers.PegasusTokenizer, "<pad> </s> <mask_1> <mask_2> <unk>", {"offset": 2}),
    }[family]
    pieces = ["▁", *(f"▁{word}" for word in WORDS), *CHARACTERS]
    return kind(
        [(token, 0.0) for token in specials.split()] + [(piece, -1.0) for piece in pieces], **defaults | options
    )


def set_template(tokenizer, single, pair):
    """Return `tokenizer` as a generic one, which keeps a custom template. S and E stand for its start and end token."""
    start, end = tokenizer.cls_token or tokenizer.eos_token, tokenizer.sep_token or tokenizer.eos_token
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    templates = (text.replace("S", start).replace("E", end) for text in (single, pair))
    specials = [(token, backend.token_to_id(token)) for token in {start, end}]
    backend.post_processor = tokenizers.processors.TemplateProcessing(*templates, special_tokens=specials)
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.TokenizersBackend(
        tokenizer_object=backend, model_input_names=names, **tokenizer.special_tokens_map
    )


def save_model(directory, family, tokenizer, seed=0, generation=None, **options):
    class_name, sizes = MODELS[family]
    end = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
    pad = end if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    config = {
        "vocab_size": len(tokenizer),
        "pad_token_id": pad,
        "eos_token_id": end,
        "bos_token_id": tokenizer.bos_token_id,
    }
    if family in ("t5", "bart", "pegasus"):
        config |= {"decoder_start_token_id": end if family == "bart" else pad}
    if family in ("bart", "pegasus"):
        config |= {"forced_eos_token_id": None}
    kind = getattr(transformers, class_name)
    torch.manual_seed(seed)
    model = shaken(kind(kind.config_class(**sizes | config | options)), seed)
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and "position" not in name and family != "t5":
            weight *= 3  # so that outputs depend clearly on the input
    if model.can_generate() and family != "t5":
        model.get_output_embeddings().weight[end] *= 2  # so that some outputs end before the limit
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    if generation:
        update_json(directory / "generation_config.json", **generation)
    return directory


def update_json(path, *removed_keys, **fields):
    content = json.loads(path.read_bytes()) | fields
    path.write_text(json.dumps({key: value for key, value in content.items() if key not in removed_keys}))


def load_reference(directory):
    architecture = transformers.AutoConfig.from_pretrained(directory).architectures[0]
    model = getattr(transformers, architecture).from_pretrained(directory)
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(directory)


def generate_reference(model, tokenizer, text, **options):
    ids = tokenizer(text, truncation=model.config.is_encoder_decoder, return_tensors="pt")["input_ids"]
    output = model.generate(ids, attention_mask=torch.ones_like(ids), **options)[0].tolist()
    return output[1:] if model.config.is_encoder_decoder else output[ids.shape[1] :]


def assert_same_outputs(directory, reference_directory=None, texts=TEXTS):
    """Compare our model from `directory` with that of Transformers. A generative one must store a length limit."""
    actual = mass.load(directory, device="cpu")
    model, tokenizer = load_reference(reference_directory or directory)
    assert actual.tokenize(texts) == [tokenizer(text, truncation=True)["input_ids"] for text in texts]
    if not model.can_generate():
        inputs = [*((text,) for text in texts), *PAIRS]
        predictions = actual.predict([*texts]) + actual.predict(PAIRS)
        for prediction, item in zip(predictions, inputs, strict=True):
            fields = tokenizer(*item, truncation=True, return_tensors="pt")
            expected = model(**fields).logits.softmax(1)[0].tolist()
            assert [prediction.scores[label] for label in model.config.id2label.values()] == pytest.approx(
                expected, abs=1e-4
            )
        return
    codec, stop_ids = actual.codec(actual.input_language()), model.generation_config.eos_token_id
    hidden_ids = set(stop_ids if isinstance(stop_ids, list) else [stop_ids]) & set(tokenizer.all_special_ids)
    # Of a prompt that is too long, we keep the end, and Transformers' `generate` keeps everything.
    texts = [
        t for t in texts if model.config.is_encoder_decoder or len(tokenizer.encode(t)) <= tokenizer.model_max_length
    ]
    for text, output in zip(texts, actual.generate(texts), strict=True):
        expected = [index for index in generate_reference(model, tokenizer, text) if index not in hidden_ids]
        prompt = [] if model.config.is_encoder_decoder else codec.encode(text)
        assert "".join((codec.decode(prompt) + output).split()) == "".join(codec.decode(prompt + expected).split())
