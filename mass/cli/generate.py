"""`mass generate`: standard input to standard output, a line for a line."""

import argparse
import json
import re
from contextlib import closing
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from mass.cli._running import MODEL_HELP, add_hardware_flags, input_blocks, write_blocks
from mass.cli._values import add_encoding_flag
from mass.search.options import MAX_BEAM, SearchOptions

if TYPE_CHECKING:
    from mass.inference.generator import Generation

_EXAMPLE = """example:
  mass generate checkpoints/en-de < corpus/test.en > translations.de
  echo "Ein Hund rennt." | mass generate checkpoints/both-ways -s de -t en --nbest 3 --json
  echo "The sky is" | mass generate openai-community/gpt2 --sample --top-p 0.9"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "generate",
        help="translate, summarize or continue standard input",
        description="Read raw text from standard input, and write one line of raw text for each line, in order.",
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help=f"{MODEL_HELP}; several form an ensemble")
    add("--json", action="store_true", help="print objects with `text` and `score` (mean natural-log probability)")
    add("--special-tokens", action="store_true", help="read <mask>, </s> and the like as tokens, not as text")
    add("--plain-text", action="store_true", help="read standard input as texts even if it looks like JSON")
    add_encoding_flag(parser)
    add_generation_flags(parser)
    parser.set_defaults(run=run)


def add_generation_flags(parser: argparse.ArgumentParser) -> None:
    """The direction, the hardware and the search."""
    add = parser.add_argument
    add("-s", "--source-lang", metavar="LANG", help="default: that of the first trained direction that fits")
    add("-t", "--target-lang", metavar="LANG")
    add("--fast", action="store_true", help="prune the beam and lower the precision, for at most about 0.3 BLEU")
    add_hardware_flags(parser, "fp32, or with --fast the quickest on this hardware")
    _add_search_flags(parser)


def _add_search_flags(parser: argparse.ArgumentParser) -> None:
    """Named after the fields of SearchOptions, with fairseq's spelling beside it."""
    group = parser.add_argument_group("search", "A model's stored generation defaults replace those shown here.")

    def add(flags: str, kind: type, text: str) -> None:
        default = getattr(SearchOptions, flags.split()[0].removeprefix("--").replace("-", "_"))
        text += "" if default is None else f" (default: {default})"
        group.add_argument(*flags.split(), type=kind, metavar="N" if kind is int else "X", help=text)

    add("--beam", int, f"hypotheses to keep, at most {MAX_BEAM}; 1 is greedy")
    add("--nbest", int, "outputs for each line, separated by tabs, or under `nbest` with --json")
    add("--length-penalty --lenpen", float, "higher values favour longer outputs")
    add("--min-length --min-len", int, "in tokens")
    add("--max-length-a --max-len-a", float, "an output has at most a * source tokens + b")
    add("--max-length-b --max-len-b", int, "with neither: 200, or 3 * source if more; 64 for a continuation")
    add("--unknown-penalty --unkpen", float, "subtracted from the log-probability of <unk>")
    add("--no-repeat-ngram --no-repeat-ngram-size", int, "forbid repeating N tokens in a row")
    add("--repetition-penalty", float, "above 1 makes tokens that have already occurred less likely")
    add("--prune", float, "drop hypotheses that trail the best by this much log-probability")
    add("--batch-tokens", int, "source tokens searched together; lower it to save memory")
    sampling_help = "draw at random instead of searching"
    group.add_argument("--sample", "--sampling", action=argparse.BooleanOptionalAction, help=sampling_help)
    add("--temperature", float, "below 1 sharpens the probabilities")
    add("--top-k --sampling-topk", int, "draw from the N likeliest tokens")
    add("--top-p --sampling-topp", float, "draw from the likeliest tokens that add up to this probability")
    add("--seed", int, "makes samples repeatable")


def search_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return only the options that the user gave, so that the model's stored defaults apply to the others."""
    values = {field.name: getattr(args, field.name, None) for field in fields(SearchOptions)}
    settings = {name: value for name, value in values.items() if value is not None}
    # Range errors show before torch loads. Combinations depend on the model, and sampling accepts all of them.
    SearchOptions.from_defaults({}, **settings | {"sample": True})
    return settings


def run(args: argparse.Namespace) -> None:
    settings, blocks = search_settings(args), input_blocks(args.encoding)

    import mass
    from mass import hardware
    from mass.inference.table_detection import reject_json

    hardware.tune_memory()
    model = mass.load(args.models, args.device, args.precision)
    if model.spec.decoder and not args.plain_text:  # a language model's prompt may well be JSON
        blocks = reject_json(blocks)
    nbest = SearchOptions.from_defaults(model.spec.generation, **settings).nbest
    settings |= {"fast": args.fast, "special_tokens": args.special_tokens}
    answers = model.stream_blocks(blocks, args.source_lang, args.target_lang, fork=True, **settings)
    with closing(answers):
        write_blocks([_format(best, nbest, args.json) for best in block] for block in answers)


def _format(best: "list[Generation]", nbest: int, as_json: bool) -> str:
    if not as_json:
        separators = r"\r\n|[\r\n\t]" if nbest > 1 else r"\r\n|[\r\n]"
        return "\t".join(re.sub(separators, " ", generation.text) for generation in best)
    outputs = [{"text": generation.text, "score": generation.score} for generation in best]
    record: dict[str, Any] = dict(outputs[0])
    if best[0].unknown_token_count:
        record["unknown_token_count"] = best[0].unknown_token_count
    if nbest > 1:
        record["nbest"] = outputs
    return json.dumps(record, ensure_ascii=False)
