"""What each kind of step reads, and which objective it applies."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from mass.errors import UserError
from mass.example import Example
from mass.mix import Step
from mass.objectives.corrupt import corruption_from_flag
from mass.objectives.denoise import Noise, denoising
from mass.objectives.mass import Masking, masked_span
from mass.objectives.subword_dropout import WithSubwordDropout, token_halves
from mass.objectives.translation import masked_translation, translation
from mass.search.back_translation import BackTranslator, own_tokens_only
from mass.spec import Route
from mass.steps import KINDS, Kind, StepName
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.tasks._flags import add_flag
from mass.text.pieces import CONTINUED, WORD_START
from mass.vocab import Vocab

# The flags that only some kinds of step obey.
KINDS_OF_FLAG: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys(("word_mask", "decoder_mask_keep_rand"), ("mass", "memt")),
    **dict.fromkeys(("lambda_span", "word_mask_keep_rand"), ("mass",)),
    **dict.fromkeys(("word_shuffle", "word_dropout", "word_blank"), ("ae",)),
    "bt_own_tokens": ("bt",),
    "bmt_data": ("bmt",),
    **{f"lambda_{kind}": (kind,) for kind in KINDS},
}


def add_step_flags(parser: ArgumentParser) -> None:
    masking, noise = Masking(), Noise()
    spellings = [f"--word{dash}{name}" for name in ("mask", "mass") for dash in "-_"]
    parser.add_argument(*spellings, type=float, default=masking.ratio, help="the share of a sentence to mask")
    add_flag(parser, "lambda-span", type=int, default=masking.longest_span, metavar="N", help="the longest MASS span")
    for name, text, chances in (
        ("word-mask-keep-rand", "each token of a MASS span in the encoder", masking.encoder),
        ("decoder-mask-keep-rand", "each decoder input of a MASS or memt step", masking.decoder),
    ):
        default = f"{chances.mask},{chances.keep},{chances.random}"
        add_flag(parser, name, default=default, metavar="M,K,R", help=f"mask, keep or randomize {text}")
    add_flag(parser, "word-shuffle", type=float, default=noise.shuffle, help="denoising moves a token less than this")
    add_flag(parser, "word-dropout", type=float, default=noise.dropout, help="the chance that denoising drops a token")
    add_flag(parser, "word-blank", type=float, default=noise.blank, help="the chance that denoising masks a token")
    add_flag(parser, "subword-dropout", type=float, default=0.0, help="the chance that training splits a token")
    add_flag(parser, "bmt-data", default="", metavar="DIR:DIR", help="data folders of synthetic pairs, for --bmt_steps")
    add_flag(parser, "bt-own-tokens", action="store_true", help="back-translation may not copy the source's language")


def step_corpora(folder: DataFolder, step: StepName, split: str, bmt_data: str | None) -> tuple[Corpus, ...]:
    if step.is_monolingual:
        return (folder.monolingual(split, step.route.target),)
    if step.kind == "bmt":
        folder = _synthetic_folder(folder, step, bmt_data)
    return folder.parallel(split, *step.route)


def _synthetic_folder(main: DataFolder, step: StepName, paths: str | None) -> DataFolder:
    """Only a source may be synthetic, so each direction has its own folder."""
    pair = "-".join(step.route)
    fitting = [folder for folder in _open_beside(main, paths or "") if folder.direction() == step.route]
    if len(fitting) != 1:
        raise UserError(
            f"--bmt_steps {pair} needs one folder of {pair} pairs in --bmt-data; found {len(fitting)}. Make it with "
            f"`mass prepare parallel --langs {','.join(step.route)} --like {main.path}`."
        )
    for lang in step.route:
        if fitting[0].vocab(lang).fingerprint != main.vocab(lang).fingerprint:
            raise UserError(
                f"--bmt-data {fitting[0].path} has another {lang} dictionary than {main.path}. "
                f"Prepare it with --like {main.path}."
            )
    return fitting[0]


@lru_cache(maxsize=1)
def _open_beside(main: DataFolder, paths: str) -> list[DataFolder]:
    """Once for all steps, because a folder reads through each corpus that it opens."""
    return [DataFolder(Path(path), main.prefer_text) for path in paths.split(":") if path]


class StepMaker:
    def __init__(self, args: Namespace, folder: DataFolder, vocabs: Mapping[str, Vocab]) -> None:
        self.args, self.folder, self.vocabs = args, folder, vocabs
        for name in ("word_mask", "word_dropout", "word_blank"):
            if not 0 <= getattr(args, name) <= 1:
                raise UserError(f"--{name} must lie between 0 and 1; found {getattr(args, name)}.")
        for name, least in (("lambda_span", 1), ("word_shuffle", 0)):
            if not getattr(args, name) >= least:
                raise UserError(f"--{name} must be at least {least}; found {getattr(args, name)}.")
        if not 0 <= args.subword_dropout < 1:
            raise UserError(f"--subword-dropout must be at least 0 and below 1; found {args.subword_dropout}.")
        self.noise = Noise(args.word_shuffle, args.word_dropout, args.word_blank)
        self.masking = Masking(
            args.word_mask,
            encoder=corruption_from_flag(args.word_mask_keep_rand, "--word_mask_keep_rand"),
            decoder=corruption_from_flag(args.decoder_mask_keep_rand, "--decoder-mask-keep-rand"),
            longest_span=args.lambda_span,
        )

    def step(self, name: StepName, split: str, weight: float = 1.0, ratio: float = 1.0) -> Step:
        source, target = (self.vocabs[lang] for lang in name.route)
        corpora = step_corpora(self.folder, name, split, self.args.bmt_data)
        if blank := next((corpus for corpus in corpora if corpus.sizes.max() <= 1), None):
            raise UserError(
                f"The step {name} has no examples, as {blank.prefix or f'the split {split!r}'} has only empty lines. "
                "Write one sentence on each line."
            )
        noised: dict[str, Callable[..., Example]] = {
            "mass": partial(masked_span, vocab=target, masking=self.masking),
            "ae": partial(denoising, vocab=target, noise=self.noise),
            "memt": partial(masked_translation, source_vocab=source, target_vocab=target, masking=self.masking),
        }
        if name.kind == "bt":  # the sentence holds the place of its translation until the update
            corpora *= 2
        objective = noised.get(name.kind) or partial(translation, vocab=target)
        return Step(str(name), name.route, corpora, objective, name.kind in noised, weight, ratio)

    def back_translator(self, name: StepName, training_split: str) -> BackTranslator:
        other, lang = name.route
        bias = None
        if self.args.bt_own_tokens:
            if self.vocabs[lang].fingerprint != self.vocabs[other].fingerprint:
                raise UserError(
                    f"--bt-own-tokens is for a joint dictionary, and {lang} and {other} each have their own."
                )
            texts = (self.folder.monolingual(training_split, code) for code in (other, lang))
            bias = own_tokens_only(self.vocabs[other], *texts)
        return BackTranslator(Route(lang, other), self.vocabs[other], bias)

    def with_subword_dropout(self, steps: Mapping[StepName, Step], max_length: int) -> list[Step]:
        if not self.args.subword_dropout:
            return list(steps.values())
        halves = {}
        for lang, vocab in self.vocabs.items():
            marks = [mark for mark in (WORD_START, CONTINUED) if sum(mark in token for token in vocab.tokens) > 1]
            if not marks:
                raise UserError(f"--subword-dropout needs subwords marked with ▁ or @@, and {lang} has none.")
            halves[lang] = token_halves(vocab, continued="" if WORD_START in marks else CONTINUED)

        def split(name: StepName, step: Step) -> Step:
            langs = [step.route.target] * len(step.corpora) if name.is_monolingual else step.route
            tables, rate = [halves[lang] for lang in langs], self.args.subword_dropout
            objective = WithSubwordDropout(step.objective, step.is_random, tables, rate, max_length)
            return replace(step, objective=objective, is_random=True)

        return [split(name, step) for name, step in steps.items()]
