"""Hugging Face models whose own files differ from what their model_type suggests. Transformers is the reference."""

import json
import logging

import pytest
import transformers
from harness import command
from tiny_transformers import (
    MODELS,
    TEXTS,
    assert_same_outputs,
    build_tokenizer,
    generate_reference,
    load_reference,
    save_model,
    update_json,
)
from toy_models import save_toy_model

import mass
from mass.cli import main
from mass.errors import UserError
from mass.inference.hub import open_model
from mass.interop.hf.keys import KEY_TABLES
from mass.spec import InputSpec
from mass.store.folder import DataFolder

SHORT = {"num_beams": 1, "max_new_tokens": 8}
SEARCH_DEFAULTS = {"num_beams": 3, "min_length": 6, "max_length": 12, "no_repeat_ngram_size": 2, "length_penalty": 2.0}


def export_model(directory):
    export = directory.with_name(f"{directory.name}-hf")
    main(["convert", str(directory), "--to=hf", f"--out={export}"])
    return export


def assert_import_and_export_agree(directory, texts=TEXTS):
    assert_same_outputs(directory, texts=texts)
    assert_same_outputs(directory, export_model(directory), texts)


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_a_sep_token_does_not_replace_the_end_token(family, tmp_path):
    tokenizer = build_tokenizer(family, sep_token="<sep>")
    directory = save_model(tmp_path / "model", family, tokenizer, generation=SHORT)
    assert_import_and_export_agree(directory, [*TEXTS, "the rain<sep>fell"])
    model, exported_tokenizer = load_reference(tmp_path / "model-hf")
    assert model.generation_config.eos_token_id == exported_tokenizer.eos_token_id == tokenizer.eos_token_id


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_an_end_token_that_only_the_configuration_sets_stops_the_output(family, tmp_path):
    directory = save_model(tmp_path / "model", family, build_tokenizer(family))
    (directory / "generation_config.json").unlink()
    unstopped = generate_reference(*load_reference(directory), TEXTS[0], max_new_tokens=8, min_new_tokens=8)
    update_json(directory / "config.json", eos_token_id=unstopped[0], **SHORT)
    assert generate_reference(*load_reference(directory), TEXTS[0]) == unstopped[:1]
    assert_import_and_export_agree(directory)


@pytest.mark.parametrize(
    ("family", "tokenizer_family", "options"),
    [
        ("bert", "xlm-roberta", {}),
        ("roberta", "bert", {}),
        ("gpt2", "bert", {}),
        ("gpt2", "gpt2", {"add_bos_token": True}),
    ],
)
def test_the_template_and_segments_come_from_the_tokenizer(family, tokenizer_family, options, tmp_path):
    tokenizer = build_tokenizer(tokenizer_family, **options)
    assert_import_and_export_agree(
        save_model(tmp_path / "model", family, tokenizer, generation=family == "gpt2" and SHORT)
    )


@pytest.mark.parametrize("family", ["bert", "t5"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_truncation_follows_the_tokenizer(family, side, tmp_path):
    tokenizer = build_tokenizer(family, truncation_side=side, model_max_length=10)
    directory = save_model(tmp_path / "model", family, tokenizer, generation=family == "t5" and SHORT)
    assert len(mass.load(directory).tokenize(TEXTS)[-1]) == 10
    assert_import_and_export_agree(directory)


def test_a_cased_bert_without_do_lower_case_is_lower_cased_as_in_transformers(tmp_path, caplog):
    save_model(tmp_path, "bert", build_tokenizer("bert", do_lower_case=False))
    update_json(tmp_path / "tokenizer_config.json", "do_lower_case")
    assert_same_outputs(tmp_path)
    assert '"do_lower_case": false' in caplog.text
    export = export_model(tmp_path)
    caplog.clear()
    open_model(export)
    assert caplog.text == ""


def test_the_decoder_starts_with_the_bos_token_of_the_generation_config(tmp_path):
    save_model(tmp_path, "bart", build_tokenizer("roberta"), 22, SHORT)
    update_json(tmp_path / "generation_config.json", "decoder_start_token_id")
    assert_same_outputs(tmp_path)


@pytest.mark.parametrize(
    ("family", "file_name", "key", "value"),
    [
        ("gpt2", "config.json", "is_causal", False),
        ("bert", "config.json", "is_causal", True),
        ("gpt2", "config.json", "num_attention_heads", 4),
        ("roberta", "config.json", "pad_token_id", 2),
        ("t5", "generation_config.json", "encoder_no_repeat_ngram_size", 2),
        ("t5", "generation_config.json", "bad_words_ids", [[10_000]]),
        ("t5", "tokenizer_config.json", "tokenizer_class", "MBartTokenizer"),
    ],
)
def test_a_setting_that_cannot_be_expressed_is_rejected_by_name(family, file_name, key, value, tmp_path):
    save_model(tmp_path, family, build_tokenizer(family))
    update_json(tmp_path / file_name, **{key: value})
    with pytest.raises(UserError, match=key):
        mass.load(tmp_path)


@pytest.mark.parametrize("file_name", KEY_TABLES)
def test_only_an_unknown_key_is_reported(file_name, tmp_path, caplog):
    directory = save_model(tmp_path / "model", "t5", build_tokenizer("t5"), generation=SEARCH_DEFAULTS)
    export = export_model(directory)
    with caplog.at_level(logging.WARNING):
        caplog.clear()
        open_model(directory), open_model(export)
        assert not caplog.text
        update_json(directory / file_name, sliding_window=4)
        open_model(directory)
    assert f"{file_name} of {directory} has keys that this release does not know: sliding_window" in caplog.text


def test_the_table_lists_every_key_that_transformers_writes():
    generation_table, model_table = KEY_TABLES["generation_config.json"], KEY_TABLES["config.json"]
    assert [key for key in transformers.GenerationConfig().to_dict() if key not in generation_table] == []
    keys = {key for name in (*MODELS, "marian", "fsmt") for key in transformers.AutoConfig.for_model(name).to_dict()}
    assert [key for key in keys if key not in model_table and key not in generation_table] == []


def prepare_labelled(directory, like, texts):
    rows = "".join(f"{'yes' if index % 2 else 'no'}\t{text}\n" for index, text in enumerate(texts))
    (path := directory.with_suffix(".tsv")).write_text(f"label\ttext\n{rows}", "utf-8")
    main(["prepare", "labelled", f"--train={path}", f"--valid={path}", f"--like={like}", f"--out={directory}"])
    return DataFolder(directory)


@pytest.mark.parametrize("is_in_tokenizer_json", [True, False])
def test_additional_special_tokens_get_their_ids_in_prediction_and_preparation(is_in_tokenizer_json, tmp_path):
    tokenizer, texts = build_tokenizer("bert"), ["the [E1] rain [/E1] fell", "on the[E1]hill"]
    size = len(tokenizer) + 2
    if is_in_tokenizer_json:
        tokenizer.add_special_tokens({"additional_special_tokens": ["[E1]", "[/E1]"]})
    directory = save_model(tmp_path / "model", "bert", tokenizer, vocab_size=size)
    update_json(directory / "tokenizer_config.json", additional_special_tokens=["[E1]", "[/E1]"])
    assert_import_and_export_agree(directory, texts)
    data = prepare_labelled(tmp_path / "data", directory, texts)
    expected = load_reference(directory)[1].encode(texts[0])
    assert size - 2 in expected
    assert data.labelled("train").first[0].tolist() == expected[1:]
    open_model(tmp_path / "model-hf").check_tokenizers(data)

    # Earlier releases stored the same files, without the setting.
    manifest = json.loads((data.path / "mass.json").read_bytes())
    for settings in manifest["tokenizers"].values():
        del settings["marker_tokens"]
    (data.path / "mass.json").write_text(json.dumps(manifest))
    open_model(directory).check_tokenizers(DataFolder(data.path))


def test_fine_tuning_keeps_the_template_and_the_truncation(tmp_path):
    tokenizer = build_tokenizer("xlm-roberta", truncation_side="left", model_max_length=10)
    directory = save_model(tmp_path / "model", "bert", tokenizer)
    data = prepare_labelled(tmp_path / "data", directory, [*TEXTS, "the hill"])
    run = tmp_path / "run"
    command("mass", "train", data.path, f"--init={directory}", f"--save-dir={run}", "--max-update=1").ok()
    exported_tokenizer = load_reference(export_model(run))[1]
    for texts in [TEXTS[-1]], TEXTS[1:]:
        assert exported_tokenizer(*texts, truncation=True).data == tokenizer(*texts, truncation=True).data
    assert mass.load(run).tokenize(TEXTS) == tokenizer(TEXTS, truncation=True)["input_ids"]


@pytest.mark.parametrize("family", ["bart", "gpt2"])
def test_generation_defaults_apply_survive_an_export_and_yield_to_options(family, tmp_path):
    tokenizer, texts = build_tokenizer("xlm-roberta" if family == "bart" else "t5"), TEXTS[:2]
    directory = save_model(tmp_path / "model", family, tokenizer, generation=SEARCH_DEFAULTS)
    assert_import_and_export_agree(directory, texts)
    assert SEARCH_DEFAULTS.items() <= json.loads((tmp_path / "model-hf/generation_config.json").read_bytes()).items()
    main(["convert", str(directory), "--to=mass", f"--out={tmp_path / 'stored'}"])
    assert_same_outputs(tmp_path / "stored", directory, texts)

    actual = mass.load(directory).generate(texts[:1], beam=1, no_repeat_ngram=0, min_length=2, max_length_b=2)
    options = {"num_beams": 1, "no_repeat_ngram_size": 0, "min_new_tokens": 2, "max_new_tokens": 2}
    expected = generate_reference(*load_reference(directory), texts[0], **options)
    assert actual[0].strip() == tokenizer.decode(expected, skip_special_tokens=True).strip()


def test_a_sampling_default_applies_unless_a_beam_is_given(tmp_path):
    save_model(tmp_path, "gpt2", build_tokenizer("gpt2"), generation={"do_sample": True, "temperature": 5.0})
    model = mass.load(tmp_path)
    assert model.generate(TEXTS, seed=1) == model.generate(TEXTS, seed=1, sample=True, temperature=5.0, top_k=50)
    assert model.generate(TEXTS, seed=1) != model.generate(TEXTS, seed=2)
    assert model.generate(TEXTS, beam=2) == model.generate(TEXTS, beam=2, sample=False, temperature=1.0)


def test_a_t5_with_an_added_start_token_still_starts_from_padding(tmp_path):
    tokenizer = build_tokenizer("t5", bos_token="<s>")
    assert_import_and_export_agree(save_model(tmp_path / "model", "t5", tokenizer, generation=SHORT))
    assert load_reference(tmp_path / "model-hf")[0].generation_config.decoder_start_token_id == tokenizer.pad_token_id


def test_the_beam_has_a_limit(tmp_path):
    model = mass.load(save_model(tmp_path, "t5", build_tokenizer("t5")))
    assert len(next(model.stream(TEXTS[:1], beam=1000, nbest=1000, max_length_b=3))) == 1000
    with pytest.raises(UserError, match="--beam must be at most 1,000; found 1,000,000"):
        model.generate(TEXTS, beam=1_000_000)
    with pytest.raises(UserError, match="--nbest must be at most 10,000"):
        model.generate(TEXTS, sample=True, nbest=1_000_000)


def test_the_configuration_decides_whether_a_tab_separates_a_pair(tmp_path, caplog):
    directory, line = save_model(tmp_path / "model", "bert", build_tokenizer("bert")), "The rain\tfell"
    single, pair = (mass.load(directory).predict([item]) for item in ("The rain fell", ("The rain", "fell")))
    assert single != pair

    update_json(directory / "config.json", finetuning_task="sst-2")
    model = mass.load(directory)
    assert model.predict([line]) == single
    assert model.predict([("The rain", "fell")]) == model.predict([line], text_count=2) == pair

    update_json(directory / "config.json", "finetuning_task", id2label={"0": "NEGATIVE", "1": "POSITIVE"})
    (actual,) = mass.load(directory).predict([line])
    assert list(actual.scores.values()) == list(single[0].scores.values())

    update_json(directory / "config.json", "id2label", sentence_transformers={"version": "4.1.0"})
    model = mass.load(directory)
    caplog.clear()
    assert (model.predict([line]), caplog.text) == (pair, "")
    assert model.predict([line], text_count=1) == single
    with pytest.raises(UserError, match="this model reads pairs"):
        model.predict(["The rain fell"])


def test_an_export_keeps_the_input_layout(tmp_path):
    layout = InputSpec(1, ("body", "queue"), ("body",), special_tokens=True)
    directory = save_toy_model(tmp_path / "model", "bert", ["cls"], ("yes", "no"), input=layout)
    model, exported = mass.load(directory), mass.load(export_model(directory))
    (expected,), (actual,) = (each.predict(["a\tb </s> c"]) for each in (model, exported))
    assert actual.scores == pytest.approx(expected.scores, abs=1e-5)
    assert exported.spec.input.text_columns == ("body",)
