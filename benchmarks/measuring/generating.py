"""One model and one input under each program that can generate with them."""

import math
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import torch
from common import STOCK, transformer_flags, write_stock_dictionaries
from sides import ours, with_ctranslate2
from sides.search import Search
from sides.stopwatch import Timed, climb
from sides.with_ctranslate2 import Layout

from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel
from mass.inference.hub import open_model
from mass.interop.fairseq_names import to_fairseq
from mass.text.codec import Codec
from measuring import corpora, limit
from measuring.processes import AS_STARTED, TUNED, Environment, apart, command, through_pipes
from measuring.results import Contest, compared
from measuring.workspace import Workspace

_STOCK_BATCH_TOKENS = 1000  # stock fairseq is slower at its default of 12,000
_FIRST_BATCH = 32  # inputs, where the search for CTranslate2's best begins

Sides = dict[str, Timed]  # by name, with raw text as outputs


@dataclass(frozen=True)
class Generator:
    """A model folder or a Hugging Face name."""

    space: Workspace
    name: str

    @cached_property
    def stored(self) -> StoredModel:
        return open_model(self.name)

    @cached_property
    def codecs(self) -> list[Codec]:
        """The source's and the target's."""
        return [Codec(self.stored.tokenizer(lang), self.stored.vocabs[lang]) for lang in self.stored.directions[0]]

    def tokens(self, line: str) -> list[str]:
        return [self.codecs[0].vocab.tokens[index] for index in self.codecs[0].encode(line)]

    def text(self, tokens: Sequence[str]) -> str:
        return self.codecs[1].tokenizer.decode(list(tokens))

    @property
    def is_public(self) -> bool:
        return not Path(self.name).is_dir()

    @cached_property
    def ctranslate2_export(self) -> Path:
        """A public model goes through CTranslate2's own converter."""
        if not self.is_public:
            convert(Path(self.name), "ctranslate2", folder := self.space.new_folder(), TextFiles())
            return folder
        converter = ["ct2-transformers-converter", "--model", self.name, "--output_dir"]
        return (
            self.space.kept(f"{Path(self.name).name}-ct2", lambda out: command([*converter, out / "model"])) / "model"
        )

    @cached_property
    def stock_checkpoint(self) -> Path:
        from fairseq import options

        spec, path = self.stored.spec, self.space.new_folder() / "stock.pt"
        flags = transformer_flags(spec.encoder.layers, spec.encoder.dim, spec.encoder.ffn_dim, spec.encoder.heads)
        args = options.parse_args_and_arch(options.get_training_parser(), ["data", *STOCK, *flags])
        state = to_fairseq(spec, self.stored.weights, self.stored.directions[0])
        torch.save({"args": args, "model": state, "best_loss": 0, "optimizer": None, "extra_state": {}}, path)
        return path


@dataclass(frozen=True)
class Job:
    model: Generator
    lines: Sequence[str]
    search: Search
    passes: int

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [self.model.tokens(line) for line in self.lines]

    def mass_generate(self, *flags: str) -> Timed:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(self.search).items()]
        return through_pipes(["generate", self.model.name, *options, *flags], "text", self.lines, self.passes)

    def python(self) -> Timed:
        return apart(partial(ours.generate, self.model.name, self.lines, self.search, self.passes))

    def plugin_fairseq(self) -> Timed:
        data = self.model.space.new_folder()
        for dictionary in Path(self.model.name).glob("dict.*.txt"):
            shutil.copy(dictionary, data)
        return self._fairseq(data, ["--user-dir=mass", "--task=xmasked_seq2seq", "--path", self.model.name], AS_STARTED)

    def stock_fairseq(self, env: Environment = AS_STARTED) -> Timed:
        data = self.model.space.new_folder()
        write_stock_dictionaries(Path(self.model.name), data)
        return self._fairseq(data, ["--path", self.model.stock_checkpoint, f"--max-tokens={_STOCK_BATCH_TOKENS}"], env)

    def _fairseq(self, data: Path, flags: Sequence[object], env: Environment) -> Timed:
        """One pass, by fairseq's own timer, which counts the search alone."""
        (source, target), search = self.model.stored.directions[0], self.search
        corpora.write_lines(data / f"test.{source}-{target}.{source}", [" ".join(tokens) for tokens in self.tokens])
        words = ["-s", source, "-t", target, "--dataset-impl=raw", "--num-workers=0", f"--beam={search.beam}"]
        words += [f"--max-len-b={search.max_length_b}", f"--min-len={search.min_length}"]
        words += [f"--no-repeat-ngram-size={search.no_repeat_ngram}"]
        done = command(["fairseq-generate", data, *words, *flags], env)
        log = "\n".join(line for _, line in done.lines)
        found = sorted((int(index), text) for index, text in re.findall(r"^H-(\d+)\t\S+\t(.*)$", log, re.MULTILINE))
        seconds = len(found) / float(re.findall(r"([\d.]+) sentences/s", log)[-1])
        return Timed(seconds, done.peak_megabytes, [self.model.text(text.split()) for _, text in found])

    def ctranslate2(self, compute_type: str, layout: Layout) -> Timed:
        model, continues = self.model, not self.model.stored.spec.decoder
        # Our exports add the end token by themselves.
        vocab = model.codecs[0].vocab
        inputs = [tokens + [vocab.tokens[vocab.eos]] * (model.is_public and not continues) for tokens in self.tokens]
        arguments = model.ctranslate2_export, continues, compute_type, layout, inputs, self.search
        timed = apart(partial(with_ctranslate2.generate, *arguments), TUNED)
        return Timed(timed.seconds, timed.peak_megabytes, [model.text(tokens) for tokens in timed.outputs])

    def best_ctranslate2(self, compute_type: str) -> Timed:
        """The best of several batch sizes with a worker for each core, and of one worker on all cores."""
        cores, attempt = torch.get_num_threads(), cache(partial(self.ctranslate2, compute_type))
        most = math.ceil(len(self.lines) / cores)
        batch = climb(lambda size: attempt(Layout(cores, 1, size)).seconds, min(_FIRST_BATCH, most), most)
        return min(map(attempt, [Layout(cores, 1, batch), Layout(1, cores, batch * cores)]), key=lambda t: t.seconds)

    def contest(
        self, feature: str, doors: Sides, peers: Sides, score: Callable[[Sequence[str]], str] | None = None
    ) -> Contest:
        """These sides, and those that every model has. `score` judges one side's outputs."""
        exact = self.mass_generate()
        sides = partial(compared, expected=exact.outputs, score=score)
        our_sides = sides({"`mass generate`": exact, "Python": self.python(), **doors})
        peer_sides = sides({"CTranslate2 fp32": self.best_ctranslate2("float32"), **peers})
        if limit.HAS_INT8:
            our_sides += sides({"`mass generate --fast`": self.mass_generate("--fast")}, is_int8=True)
            peer_sides += sides({"CTranslate2 int8": self.best_ctranslate2("int8")}, is_int8=True)
        length = sum(map(len, self.tokens)) / len(self.lines)
        size = f"{len(self.lines):,} × {length:.0f} tokens"
        return Contest(feature, size, "inputs", our_sides, peer_sides, self._operations(exact.outputs))

    def _operations(self, outputs: Sequence[str]) -> float:
        """For one input: a full beam for each token of its output."""
        spec, count = self.model.stored.spec, len(self.lines)
        read = sum(map(len, self.tokens)) / count
        rows = self.search.beam * sum(len(self.model.codecs[1].encode(text)) for text in outputs) / count
        return limit.forward_operations(spec, read if spec.decoder else read + rows, rows, rows)
