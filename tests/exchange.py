"""Our outputs and Transformers' on the same token ids."""

import numpy as np
import torch
import transformers

from mass.batch import Packed
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid
from mass.spec import ONE_LANGUAGE

transformers.logging.disable_progress_bar()


def shaken(module, seed=0):
    """Biases at 0 and gains at 1 would hide a mix-up. Fixed sinusoids stay as they are."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in module.named_parameters():
        if weight.requires_grad and not (name.endswith("embed_positions.weight") and "FSMT" in type(module).__name__):
            weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    return module.eval().requires_grad_(False)


def our_outputs(network, source, target=None, second_text=None, route=ONE_LANGUAGE):
    """By head, for one sequence; "states" are the last layer's."""
    packed, off = Packed.of([np.array(source)], second_texts=[second_text]), Dropout(active=False)
    if network.spec.decoder:
        memory = network.encode(packed, route.source, off)
        states = network.decode(Packed.of([np.array(target)]), route.target, memory, off)[: len(target)]
    else:
        states = network.encoder_states(packed, route.source, off, Grid(packed))[: len(source)]
    outputs = {"states": states}
    for name, head in network.spec.heads.items():
        if name == network.spec.answer_head:
            outputs[name] = network.answer_logits(packed, route.source, off).squeeze(0)
        elif name == "sp":
            outputs[name] = network.heads[name](network.pooler(states[0]))
        elif head.kind == "tokens":
            outputs[name] = network.token_logits(name, states, route.target)
    return outputs


def their_outputs(model, source, target=None, second_text=None):
    inputs = {"input_ids": torch.tensor([source]), "attention_mask": torch.ones(1, len(source), dtype=torch.long)}
    if model.config.is_encoder_decoder:
        inputs |= {"decoder_input_ids": torch.tensor([target]), "use_cache": False}
    if second_text and getattr(model.config, "type_vocab_size", 0) > 1 and "roberta" not in model.config.model_type:
        inputs["token_type_ids"] = (torch.arange(len(source)) >= second_text).long()[None]
    kind = type(model).__name__
    if kind.endswith("ForMultipleChoice"):
        inputs = {name: tensor[None] for name, tensor in inputs.items()}
    with torch.no_grad():
        result = model(**inputs)
    if kind.endswith("ForQuestionAnswering"):
        return {"span": torch.stack([result.start_logits[0], result.end_logits[0]], dim=1)}
    if kind.endswith("ForPreTraining"):
        return {"mlm": result[0][0], "sp": result[1][0]}
    usual = "number" if model.config.num_labels == 1 else "cls"
    classifier = "labels" if model.config.problem_type == "multi_label_classification" else usual
    heads = {"ForMaskedLM": "mlm", "ForSequenceClassification": classifier, "ForMultipleChoice": "choice"}
    name = next(
        (head for suffix, head in heads.items() if kind.endswith(suffix)), "lm" if "logits" in result else "states"
    )
    return {name: result[0][0]}


def assert_agree(network, model, *inputs, atol=1e-4, **route):
    ours, theirs = our_outputs(network, *inputs, **route), their_outputs(model, *inputs)
    for name, expected in theirs.items():
        torch.testing.assert_close(ours[name], expected[..., : ours[name].shape[-1]], atol=atol, rtol=0)


def load_strictly(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    model, report = getattr(transformers, config.architectures[0]).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model
