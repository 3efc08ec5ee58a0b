"""What config.json says about a model's inputs: single texts or pairs, and the columns of its training table."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from mass.interop.hf.family import PROBLEM_TYPES, Config, inexpressible
from mass.spec import HeadSpec, InputSpec

_INPUT_KEY = "mass_input"
# By `finetuning_task`, in lower case and without punctuation.
_TEXT_COUNTS = {
    **dict.fromkeys(("cola", "sst2", "imdb", "sentimentanalysis"), 1),
    **dict.fromkeys(("mnli", "mrpc", "qnli", "qqp", "rte", "snli", "stsb", "wnli", "xnli"), 2),
}
_CROSS_ENCODER_KEYS = ("sbert_ce_default_activation_function", "sentence_transformers")
_SENTIMENT_LABELS = {"negative", "positive"}


def read_input_spec(config: Config, heads: Mapping[str, HeadSpec], origin: str) -> InputSpec:
    """Return the layout that an export stored, or else the text count that a classifier's configuration implies."""
    try:
        spec = InputSpec.from_dict(config.get(_INPUT_KEY) or {})
    except TypeError:
        raise inexpressible(_INPUT_KEY, config[_INPUT_KEY], origin) from None
    head = next((head for name, head in heads.items() if name in PROBLEM_TYPES), None)
    text_count = (spec.text_count or _infer_text_count(config, head)) if head else None
    return replace(spec, text_count=text_count, is_imported=text_count is not None)


def write_input_spec(spec: InputSpec) -> Config:
    return {} if spec == InputSpec() else {_INPUT_KEY: asdict(spec)}


def _infer_text_count(config: Config, head: HeadSpec) -> int | None:
    if any(key in config for key in _CROSS_ENCODER_KEYS):
        return 2
    task = "".join(filter(str.isalnum, str(config.get("finetuning_task")).lower()))
    is_sentiment = {label.lower() for label in head.labels} - {"neutral"} == _SENTIMENT_LABELS
    return _TEXT_COUNTS.get(task, 1 if is_sentiment else None)
