"""The table of every key of a Hugging Face model's configuration files, and what an import does with it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mass.errors import UserError
from mass.interop.hf.families import FAMILIES
from mass.interop.hf.family import Config, Family
from mass.text.published import CONFIG_FILE, GENERATION_FILE, TOKENIZER_CONFIG_FILE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class KeyTable:
    honoured: frozenset[str]
    without_effect: frozenset[str]  # on token ids and outputs, in Transformers 5
    rejected: Mapping[str, tuple[Any, ...]]  # unless the value is null, empty, or one of these

    def __contains__(self, key: str) -> bool:
        return key in self.honoured or key in self.without_effect or key in self.rejected


def _parse_keys(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SAMPLING_KEYS = _parse_keys("typical_p min_p top_h epsilon_cutoff eta_cutoff")  # without effect unless do_sample

_GENERATION = KeyTable(
    honoured=_parse_keys("""
        bos_token_id eos_token_id decoder_start_token_id forced_bos_token_id forced_eos_token_id num_beams
        length_penalty early_stopping min_length min_new_tokens max_length max_new_tokens no_repeat_ngram_size
        repetition_penalty do_sample temperature top_k top_p bad_words_ids suppress_tokens begin_suppress_tokens
        renormalize_logits
    """),
    without_effect=_parse_keys("""
        pad_token_id num_return_sequences max_time remove_invalid_values use_cache cache_implementation cache_config
        max_cache_len output_attentions output_hidden_states output_scores output_logits return_dict_in_generate
        use_mtp is_assistant num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
        prompt_lookup_num_tokens max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind
        speculation_type compile_config disable_compile continuous_batching_config low_memory prefill_chunk_size
        transformers_version _from_model_config _commit_hash
    """),
    rejected={
        **dict.fromkeys(("typical_p", "encoder_repetition_penalty", "guidance_scale", "num_beam_groups"), (1,)),
        **dict.fromkeys(
            _parse_keys("""
                min_p top_h epsilon_cutoff eta_cutoff encoder_no_repeat_ngram_size exponential_decay_length_penalty
                sequence_bias stop_strings token_healing watermarking_config penalty_alpha dola_layers
                diversity_penalty constraints force_words_ids forced_decoder_ids assistant_ensemble_weight
            """),
            (),
        ),
    },
)

_MODEL = KeyTable(
    # A family's `options` become fields of the spec, and its `only` keys are rejected for any other value.
    honoured=frozenset(key for family in FAMILIES for key in (*(option.key for option in family.options), *family.only))
    | _parse_keys("""
        model_type architectures vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size tie_word_embeddings
        pad_token_id id2label problem_type tokenizer_class feed_forward_proj is_causal hidden_size head_dim
        mass_frame mass_sample_length mass_doc_stride mass_question_length mass_answer_length mass_may_be_empty
        mass_input finetuning_task sbert_ce_default_activation_function sentence_transformers
    """),
    without_effect=_parse_keys("""
        _name_or_path name_or_path dtype torch_dtype return_dict torchscript use_bfloat16 tf_legacy_loss
        chunk_size_feed_forward gradient_checkpointing _attn_implementation_autoset attn_implementation
        is_encoder_decoder label2id num_labels _num_labels task_specific_params prefix sep_token_id
        cls_token_id unk_token_id mask_token_id initializer_range initializer_factor init_std classifier_dropout
        classifier_dropout_prob classif_dropout qa_dropout seq_classif_dropout sinusoidal_pos_embds tie_weights_
        output_past n_ctx n_special predict_special_tokens reorder_and_upcast_attn summary_type summary_use_proj
        summary_activation summary_proj_to_labels summary_first_dropout directionality pooler_fc_size
        pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head pooler_type down_scale_factor gap_size
        net_structure_type num_memory_blocks layers_to_keep add_bias_logits add_final_layer_norm normalize_before
        normalize_embedding static_position_embeddings extra_pos_embeddings force_bos_token_to_be_generated langs
        cross_attention_hidden_size tie_encoder_decoder
    """),
    rejected=dict.fromkeys(("quantization_config", "pruned_heads", "auto_map", "mass_target_tokenizer"), ()),
)

_TOKENIZER = KeyTable(
    honoured=_parse_keys("""
        tokenizer_class bos_token eos_token unk_token sep_token pad_token cls_token mask_token mask_token_sent
        additional_special_tokens extra_special_tokens model_specific_special_tokens added_tokens_decoder
        split_special_tokens model_input_names model_max_length max_len truncation_side do_lower_case strip_accents
        tokenize_chinese_chars keep_accents add_prefix_space clean_up_tokenization_spaces mass_marker_tokens
    """),
    # With a tokenizer.json, Transformers takes the start and end token from its post_processor, not from add_bos_token.
    without_effect=_parse_keys("""
        add_bos_token add_eos_token backend is_local local_files_only name_or_path tokenizer_file vocab_file merges_file
        full_tokenizer_file special_tokens_map_file init_inputs errors trim_offsets extra_ids offset legacy
        sp_model_kwargs remove_space do_basic_tokenize never_split padding_side pad_to_multiple_of pad_token_type_id
        max_length stride truncation_strategy truncation padding chat_template processor_class use_fast from_slow
    """),
    rejected={
        "auto_map": (),
        "word_tokenizer_type": ("basic",),
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": (),
    },
)

KEY_TABLES = {CONFIG_FILE: _MODEL, TOKENIZER_CONFIG_FILE: _TOKENIZER, GENERATION_FILE: _GENERATION}


def check_keys(file_name: str, config: Config, origin: str) -> None:
    """Raise `UserError` for a rejected key of the file `file_name`, and warn of the keys that are not in its table."""
    table = KEY_TABLES[file_name]
    check_rejected_keys(file_name, config, origin)
    # Older releases of Transformers stored the generation settings in config.json.
    unknown = [key for key in config if key not in table and not (table is _MODEL and key in _GENERATION)]
    if unknown:
        logger.warning(f"The {file_name} of {origin} has keys that this release does not know: {', '.join(unknown)}")


def check_rejected_keys(file_name: str, config: Config, origin: str) -> None:
    for key, allowed in KEY_TABLES[file_name].rejected.items():
        is_unused = key in _SAMPLING_KEYS and not config.get("do_sample")
        if (value := config.get(key)) and value not in allowed and not is_unused:
            remedy = " Remove the key from a local copy to decode without it." * (file_name == GENERATION_FILE)
            raise UserError(
                f"{origin} sets {key} to {value!r} in its configuration, which this release cannot express.{remedy}"
            )


def find_conflicting_keys(family: Family, config: Config) -> list[str]:
    """Return the keys of config.json that would override what the family's own keys say, or its attention mask."""
    is_decoder_only = "lm" in family.heads and "decoder" not in family.sides
    usual_masks = (None,) if "decoder" in family.sides else (None, is_decoder_only)
    conflicts = ["is_causal"] * (config.get("is_causal") not in usual_masks)
    # Transformers takes these names as aliases of a family's own keys.
    aliases = {"num_attention_heads": "heads", "hidden_size": "dim", "head_dim": "head_dim"}
    for option in family.options:
        for alias, field in aliases.items():
            sets_field = {f"encoder.{field}", f"stacks.{field}"} & set(option.places.split())
            if sets_field and config.get(alias) not in (None, config.get(option.key, option.default)):
                conflicts.append(alias)
    return conflicts
