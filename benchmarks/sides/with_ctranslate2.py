"""CTranslate2, from tokens to tokens. It sorts its inputs by length before it cuts batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ctranslate2

from sides.search import Search
from sides.stopwatch import Timed, best_pass

Tokens = list[str]


@dataclass(frozen=True)
class Layout:
    workers: int
    threads: int  # of each worker
    batch: int  # inputs


def generate(
    export: Path,
    continues: bool,
    compute_type: str,
    layout: Layout,
    inputs: Sequence[Tokens],
    search: Search,
) -> Timed:
    """One pass, since the search for its best layout makes several."""
    kind = ctranslate2.Generator if continues else ctranslate2.Translator
    model = kind(str(export), compute_type=compute_type, inter_threads=layout.workers, intra_threads=layout.threads)
    options = {"beam_size": search.beam, "no_repeat_ngram_size": search.no_repeat_ngram, "max_batch_size": layout.batch}

    def translate(sources: Sequence[Tokens]) -> list[Tokens]:
        lengths = {"min_decoding_length": search.min_length, "max_decoding_length": search.max_length_b}
        return [found.hypotheses[0] for found in model.translate_batch(sources, **options, **lengths)]

    def go_on(prompts: Sequence[Tokens]) -> list[Tokens]:
        # Only without the prompt in the result does it read a prompt at once.
        lengths = {"min_length": search.min_length, "max_length": search.max_length_b}
        results = model.generate_batch(prompts, include_prompt_in_result=False, **options, **lengths)
        return [found.sequences[0] for found in results]

    return best_pass(go_on if continues else translate, inputs, passes=1)
