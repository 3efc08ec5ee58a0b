"""Over random combinations of model family, tokenizer family and settings, we agree with Transformers or reject."""

import random

import pytest
from tiny_transformers import (
    MODELS,
    TEXTS,
    TOKENIZERS,
    assert_same_outputs,
    build_tokenizer,
    save_model,
    set_template,
    update_json,
)

from mass.cli import main
from mass.errors import UserError
from mass.inference.hub import open_model

TEMPLATES = [
    ("S $A E", "S $A E $B:1 E:1"),
    ("S $A E", "S $A E E $B E"),
    ("S $A E", "$A $B:1"),
    ("S $A", "S $A E $B:1"),
    ("$A E", "$A E $B E"),
    ("S $A E", "S $A E S $B:1 E:1"),
    ("$A E S", "$A E $B:1 E:1 S:2"),
]
TOKENIZER_SETTINGS = {
    "truncation_side": ["left"],
    "model_max_length": [11, 12, 16],
    "do_lower_case": [True, False],
    "strip_accents": [True, False],
    "keep_accents": [True],
    "add_prefix_space": [True, False],
    "add_bos_token": [True],
    "model_input_names": [["input_ids", "attention_mask"]],
}
GENERATION_SETTINGS = {
    "length_penalty": [0.0, 0.6, 2.0],
    "early_stopping": [True, "never"],
    "min_length": [4],
    "min_new_tokens": [3],
    "no_repeat_ngram_size": [1, 2, 3],
    "repetition_penalty": [1.5],
    "bad_words_ids": [[[9], [10, 10]]],
    "begin_suppress_tokens": [[7, 8, 20]],
    "renormalize_logits": [True],
}
CASES_PER_FAMILY = 14


def sample_settings(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.3}


def save_random_model(directory, family, seed):
    rng, tokenizer_family = random.Random(f"{family} {seed}"), TOKENIZERS[seed % len(TOKENIZERS)]
    adds_start = tokenizer_family == "gpt2" and rng.random() < 0.5
    tokenizer = build_tokenizer(tokenizer_family, **({"add_bos_token": True} if adds_start else {}))
    if rng.random() < 0.25:
        tokenizer = set_template(tokenizer, *rng.choice(TEMPLATES))
    for key in ("sep_token", "bos_token", "pad_token"):
        if getattr(tokenizer, key) is None and rng.random() < 0.4:
            tokenizer.add_special_tokens({key: f"<{key}>"})
    tokenizer.add_special_tokens({"additional_special_tokens": ["[E1]", "<stop>"]})
    generation = None
    if family in ("gpt2", "t5", "bart", "pegasus"):
        generation = {"num_beams": rng.choice([1, 2, 4]), "max_new_tokens": 8} | sample_settings(
            rng, GENERATION_SETTINGS
        )
        if rng.random() < 0.3:
            generation["eos_token_id"] = rng.choice([12, [12, 30, len(tokenizer) - 1]])
        elif tokenizer.eos_token and rng.random() < 0.4:
            generation["forced_eos_token_id"] = tokenizer.eos_token_id
        if family == "bart" and tokenizer_family == "roberta":
            generation["forced_bos_token_id"] = tokenizer.bos_token_id
    save_model(directory, family, tokenizer, seed, generation)
    update_json(directory / "tokenizer_config.json", **sample_settings(rng, TOKENIZER_SETTINGS))


@pytest.mark.parametrize("family", MODELS)
def test_an_import_and_its_export_agree_with_transformers_or_it_is_rejected_by_name(family, tmp_path):
    rejections, texts = [], [*TEXTS, "the [E1]rain [E1] fell"]
    for seed in range(CASES_PER_FAMILY):
        print(f"seed {seed}")
        directory, export = tmp_path / str(seed), tmp_path / f"{seed}-export"
        save_random_model(directory, family, seed)
        try:
            open_model(directory)
        except UserError as error:
            rejections.append(str(error))
            continue
        assert_same_outputs(directory, texts=texts)
        if seed % 2:  # 7 tokenizer families, so each is exported once
            main(["convert", str(directory), "--to=hf", f"--out={export}"])
            assert_same_outputs(directory, export, texts)
            assert_same_outputs(export, directory, texts)
    assert all("post_processor template" in message or "pad_token_id" in message for message in rejections), rejections
    assert len(rejections) <= CASES_PER_FAMILY // 4, rejections
