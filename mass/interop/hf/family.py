"""What describes a family of Transformers models, and the way between its config.json and a spec's settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from mass.errors import UserError
from mass.interop.names import Names, their_names
from mass.spec import EmbeddingSpec, FrameSpec, HeadSpec, ModelSpec, PoolerSpec, StackSpec, TrainingSpec
from mass.vocab import Vocab

Config = dict[str, Any]  # config.json
# A spec's fields by place, such as `encoder.layers`. In a family's tables, `stacks` stands for encoder and decoder.
Settings = dict[str, Any]

OUTPUT_SCALE = "heads.scale"
# Keys of an exported config.json that Transformers carries along and does not read.
FRAME_KEY, TARGET_TOKENIZER_KEY = "mass_frame", "mass_target_tokenizer"
# Three of our heads are one class of Transformers, whose problem_type tells them apart.
PROBLEM_TYPES = {"cls": "single_label_classification", "labels": "multi_label_classification", "number": "regression"}

# Of several names for one activation, the first is written.
_ACTIVATIONS = {
    **{name: name for name in ("relu", "gelu", "silu", "tanh", "linear")},
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate"), "gelu_tanh"),
    **{"gelu_python": "gelu", "swish": "silu"},
}


def _unchanged(value: Any, config: Config) -> Any:
    return value


class Option(NamedTuple):
    """A key of config.json and the places that it sets. An export takes its value from the first place."""

    key: str
    places: str
    default: Any  # Transformers' own, or a function of the configuration
    read: Callable[[Any, Config], Any] = _unchanged
    write: Callable[[Any, Config], Any] = _unchanged


def activation(key: str, default: Any) -> Option:
    def write(ours: str, config: Config) -> str:
        return next(theirs for theirs, meaning in _ACTIVATIONS.items() if meaning == ours)

    return Option(key, "stacks.activation", default, lambda theirs, config: _ACTIVATIONS[theirs], write)


class Tables(NamedTuple):
    """Their names for the word tables. A file that ties them may hold any one of these."""

    shared: str
    output: str
    encoder: str | None = None
    decoder: str | None = None


@dataclass(frozen=True)
class Family:
    name: str
    model_type: str
    class_prefix: str
    prefix: str  # of the backbone's tensors; a base model's file lacks it
    fixed: Settings  # where the family differs from the spec's defaults
    options: Sequence[Option]
    names: Names
    tables: Tables
    heads: Mapping[str, HeadSpec]
    classes: Mapping[str, str]  # the first entry whose heads a model has gives the end of its class name
    frame: FrameSpec
    pooler: PoolerSpec | None = None
    answer_names: Mapping[str, Names] = field(default_factory=dict)  # by answer head; these win if a model has it
    bias_copies: Mapping[str, str] = field(default_factory=dict)  # a second name, which wins -> the table's name
    only: Config = field(default_factory=dict)  # options of which we can express one value, which is their default
    derive: Callable[[Config], Config] = lambda config: config  # fills in options that follow from others
    extras: Callable[[Config], Config] = lambda config: {}  # what an export writes beside the options
    first_position: int | None = 0  # its row; None: the one after the pad id, with padding left uncounted
    positions: Sequence[str] = ("learned", "sinusoidal", "sinusoidal_original", "none")  # what its table can hold
    built_in_positions: str | None = None  # what Transformers computes if the file has no table
    transposed: bool = False  # the layers' matrices are [in, out]
    always_ties: bool = False  # tables that the file lacks are tied, whatever the configuration says
    head_activation: str | None = None  # of the mlm head, if it does not follow the layers'
    suits: Callable[[ModelSpec, Vocab], bool] = lambda spec, vocab: True  # between families that compute the same

    @property
    def sides(self) -> tuple[str, ...]:
        return ("encoder", "decoder") if self.tables.decoder else ("encoder",)

    def their_names(self, name: str, answer_head: str | None) -> list[str]:
        return their_names({**self.names, **self.answer_names.get(answer_head or "", {})}, name)

    def position_offset(self, config: Config) -> int:
        return config.get("pad_token_id", 1) + 1 if self.first_position is None else self.first_position

    def unsupported(self, config: Config) -> list[str]:
        config = self.derive(config)
        return [key for key, value in self.only.items() if config.get(key) not in (None, value)]

    def settings(self, config: Config, origin: str) -> Settings:
        stacks = {side: StackSpec() for side in self.sides}
        settings = _flat({"embedding": EmbeddingSpec(), "training": TrainingSpec(), **stacks}) | {OUTPUT_SCALE: False}
        for place, value in self.fixed.items():
            settings |= dict.fromkeys(self._places(place), value)
        config = self.derive(config)
        for option in self.options:
            value = config.get(option.key)
            try:
                if value is None:
                    value = option.default(config) if callable(option.default) else option.default
                value = option.read(value, config)
            except (KeyError, TypeError):
                raise inexpressible(option.key, value, origin) from None
            for place in self._places(option.places):
                if not isinstance(value, _type_of(settings[place])):
                    raise inexpressible(option.key, value, origin)
                settings[place] = value
        return _with_usual_heads(settings)

    def config(self, settings: Settings, token_ids: Config) -> Config:
        """The nearest that this family comes to `settings`."""
        config = {"model_type": self.model_type, **token_ids, **self.only}
        for option in self.options:
            places = [place for place in self._places(option.places) if place in settings]
            values = [settings[place] for place in places] or [option.default]
            # One limit serves both stacks, and the shorter table is padded.
            config[option.key] = option.write(max(values) if "max_length" in option.places else values[0], config)
        return config | self.extras(config)

    def _places(self, places: str) -> list[str]:
        expanded = (place.replace("stacks", side) for place in places.split() for side in self.sides)
        return list(dict.fromkeys(expanded))


def settings_of(spec: ModelSpec) -> Settings:
    scale = any(head.scale for head in spec.heads.values())
    parts = {"embedding": spec.embedding, "training": spec.training, **spec.stacks}
    return _with_usual_heads(_flat(parts)) | {OUTPUT_SCALE: scale}


def fields_of(settings: Settings, part: str) -> dict[str, Any]:
    return {place.split(".")[1]: value for place, value in settings.items() if place.startswith(f"{part}.")}


def inexpressible(key: str, value: Any, origin: str) -> UserError:
    return UserError(f"The config.json of {origin} sets {key} to {value!r}, which this release cannot express.")


def _flat(parts: Mapping[str, Any]) -> Settings:
    return {f"{part}.{name}": value for part, spec in parts.items() for name, value in asdict(spec).items()}


def _type_of(example: Any) -> Any:
    return int if example is None else (int, float) if isinstance(example, float) else type(example)


def _with_usual_heads(settings: Settings) -> Settings:
    """A head's width is stated only if it is unusual, so that equal models have equal settings."""
    for side in ("encoder", "decoder"):
        width = settings.get(f"{side}.head_dim")
        if width and width * settings[f"{side}.heads"] == settings[f"{side}.dim"]:
            settings[f"{side}.head_dim"] = None
    return settings
