"""The fields of a fine-tuned model's spec that come from its training data."""

from dataclasses import replace

from mass.errors import UserError
from mass.models.start import InitialSpec
from mass.nn.regression import fit_target_scale
from mass.spec import HeadSpec, InputSpec, ModelSpec
from mass.store.folder import TEXT_KINDS, DataFolder

_MAX_SCALE_RATIO = 10  # between the target scales of a checkpoint and of new labels


def fit_spec_to_data(spec: ModelSpec, data: DataFolder, split: str, initial: InitialSpec | None) -> ModelSpec:
    """Return `spec` with its answer head and its input layout set from the records of the training `split`."""
    heads = dict(spec.heads)
    if head := heads.get("labels"):
        heads["labels"] = replace(head, may_be_empty=not data.label_sets(split, head.labels).sizes.all())
    if head := heads.get("number"):
        heads["number"] = _choose_target_scale(fit_target_scale(head, data.read_scores(split)), initial)
    return replace(spec, heads=heads, input=_describe_input(data, split))


def _choose_target_scale(fitted: HeadSpec, initial: InitialSpec | None) -> HeadSpec:
    """fairseq restores a checkpoint's weights unchanged, so they must keep their target scale."""
    if not (initial and initial.restore_flag and (restored := initial.spec.heads.get("number"))):
        return fitted
    ratio = fitted.target_std / restored.target_std
    offset = abs(fitted.target_mean - restored.target_mean) / restored.target_std
    if not initial.is_resumed and max(ratio, 1 / ratio, offset) > _MAX_SCALE_RATIO:
        raise UserError(
            f"{initial.restore_flag} would keep the checkpoint's target scale (mean {restored.target_mean:g}, "
            f"standard deviation {restored.target_std:g}), and these labels have {fitted.target_mean:g} and "
            f"{fitted.target_std:g}. Name the checkpoint with --reload-checkpoint, which adapts the scale."
        )
    return restored


def _describe_input(data: DataFolder, split: str) -> InputSpec:
    """Record the layout of the records, so that inference need not guess it from the text."""
    text_count = (1 if data.texts(split)[1] is None else 2) if data.kind in TEXT_KINDS else None
    if (manifest := data.manifest) is None:
        return InputSpec(text_count)
    header, text_columns = tuple(manifest.header), tuple(manifest.text_columns)
    return InputSpec(text_count, header, text_columns, context_column_count=manifest.context_column_count)
