"""Public models by name, here and in Transformers: token ids, logits, greedy text, and the way back.

python benchmarks/public_models.py [NAME ...]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from common import machine
from torch import Tensor

import mass
from mass.batch import Packed
from mass.inference.export import export_hf
from mass.inference.model import Model
from mass.nn.dropout import Dropout
from mass.spec import ANY_LANGUAGE

NAMES = (
    *("google-bert/bert-base-uncased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"),
    *("openai-community/gpt2", "google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"),
)
TEXTS = (
    "The quick brown fox didn't jump over 1,234 lazy dogs.",
    "我们今天在北京大学学习自然语言处理。",
    "Café naïve: Transformer模型在2017年提出, and it's “state-of-the-art” (真的吗？) 🙂",
    "Two  spaces,\ta tab, ＦＵＬＬ width and a URL: https://example.com/a_b?c=1",
)
PROMPTS = (
    "translate English to German: The house is wonderful, and the garden is full of flowers.",
    "The city council met on Monday and voted to build a new bridge over the river. Work will start in May",
)
NEW_TOKENS = 24


def our_logits(model: Model, source: list[int], target: list[int]) -> Tensor:
    network, off, packed = model.networks[0], Dropout(active=False), Packed.of([np.array(source)])
    if model.spec.decoder:
        memory = network.encode(packed, ANY_LANGUAGE, off)
        states = network.decode(Packed.of([np.array(target)]), ANY_LANGUAGE, memory, off)[: len(target)]
    else:
        states = network.encoder_states(packed, ANY_LANGUAGE, off)[: len(source)]
    return network.token_logits(next(iter(model.spec.heads)), states, ANY_LANGUAGE)


def greedy_text(model: Any, tokenizer: Any, prompt: str) -> str:
    """Of the model's own generation settings, only the tokens that start and end an output are kept."""
    kept = ("decoder_start_token_id", "forced_bos_token_id", "bos_token_id", "eos_token_id", "pad_token_id")
    model.generation_config = transformers.GenerationConfig(
        **{name: getattr(model.generation_config, name) for name in kept}
    )
    inputs, is_forced = tokenizer(prompt, return_tensors="pt"), model.generation_config.forced_bos_token_id is not None
    ids = model.generate(**inputs, max_new_tokens=NEW_TOKENS + is_forced)[0]
    start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    # skip_special_tokens would also drop T5's sentinels, which say where each answer belongs.
    frame = {getattr(model.generation_config, name) for name in kept}
    return str(tokenizer.decode([token for token in ids[start:].tolist() if token not in frame]))


def compare(ours: Model, texts: list[str] | None, source: str | Path) -> list[str]:
    """Three cells of the table. `texts` are our greedy outputs, if the model generates."""
    kind = "Seq2SeqLM" if ours.spec.decoder else "CausalLM" if texts else "MaskedLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(source, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    ids, differences = ours.tokenize(TEXTS), []
    for row in ids:
        target = [model.config.decoder_start_token_id, *row] if ours.spec.decoder else []
        theirs = model(torch.tensor([row]), **({"decoder_input_ids": torch.tensor([target])} if target else {})).logits
        differences.append(float((our_logits(ours, row, target) - theirs[0]).abs().max()))
    text = verdict(texts, [greedy_text(model, tokenizer, prompt) for prompt in PROMPTS]) if texts else "-"
    return [verdict(ids, tokenizer(list(TEXTS))["input_ids"]), f"{max(differences):.1e}", text]


def verdict(ours: object, theirs: object) -> str:
    return "equal" if ours == theirs else f"DIFFER: {ours} against {theirs}"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    names = parser.parse_args().names
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"{machine()}, transformers {transformers.__version__}\n")
    print("| Model | Token ids | Logits | Greedy text | Export: ids | Export: logits | Export: text |")
    print("|---" * 7 + "|")
    for name in names:
        ours = mass.load(name, device="cpu", precision="fp32")
        texts = ours.generate(PROMPTS, beam=1, max_length_b=NEW_TOKENS) if ours.directions else None
        with tempfile.TemporaryDirectory() as folder:
            export_hf(ours.models[0], Path(folder))
            cells = compare(ours, texts, name) + compare(ours, texts, Path(folder))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
