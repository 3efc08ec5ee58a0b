"""Greedy continuations of short and long prompts with distilgpt2, beside CTranslate2 and Transformers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from measuring import corpora
from measuring.generating import Generator, Job
from measuring.processes import TUNED, apart
from measuring.results import Contest
from measuring.workspace import Workspace
from sides import with_transformers
from sides.search import Search

MODEL = "distilbert/distilgpt2"
PROMPTS = [(24, 16), (6, 256)]  # how many, and of how many tokens
NEW_TOKENS = 32
_TOY_PROMPTS, _TOY_TOKENS = [(2, 16)], 4


def measure(space: Workspace) -> Iterator[Contest]:
    model, articles = Generator(space, MODEL), corpora.stories(space.data / corpora.ARTICLES)
    codec, new_tokens = model.codecs[0], _TOY_TOKENS if space.toy else NEW_TOKENS
    search = Search(new_tokens, beam=1, min_length=new_tokens)
    for count, length in _TOY_PROMPTS if space.toy else PROMPTS:
        # All of one length, which suits both peers best.
        starts = (codec.decode(codec.encode(article)[:length]).strip() for article in articles)
        lines = list(islice((start for start in starts if len(codec.encode(start)) == length), count))
        prompts = [codec.encode(line) for line in lines]
        timed = apart(partial(with_transformers.go_on, MODEL, prompts, search, space.passes), TUNED)
        peers = {"Transformers": replace(timed, outputs=[codec.decode(ids) for ids in timed.outputs])}
        job = Job(model, lines, search, space.passes)
        yield job.contest(f"Continuing by {new_tokens} tokens, distilgpt2", {}, peers)
