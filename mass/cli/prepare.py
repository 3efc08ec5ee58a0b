"""`mass prepare`: raw text to a data folder."""

import argparse
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mass.cli import _columns
from mass.cli._values import add_encoding_flag, add_table_flags, assignment, get_read_options, positive, segmenter
from mass.errors import UserError, flag_of

if TYPE_CHECKING:
    from mass.prepare.columns import Columns
    from mass.prepare.parallel import Text
    from mass.prepare.vocabulary import VocabOptions
    from mass.prepare.writer import Output

logger = logging.getLogger(__name__)

_EXAMPLE = """example:
  mass prepare parallel --langs en,de --train corpus/train --valid corpus/valid --out data/en-de
  mass prepare parallel --langs zh,en --train corpus/train --mono zh=news.zh.gz --segment zh=jieba --out data/zh-en"""

_STORIES_EXAMPLE = """example:
  mass prepare stories --train cnn/stories dailymail/stories --url-lists url_lists --out data/cnndm
  mass prepare stories --train cnn/stories --text-only --out text"""

_FILE_EXAMPLES = {
    "lines": """example:
  mass prepare lines --train articles.txt --out data/articles
  mass prepare lines --train reports.txt.gz --like FacebookAI/roberta-base --add-tokens terms.txt --out data/reports""",
    "docs": """example:
  mass prepare docs --train sentences.txt --out data/books
  mass prepare docs --train articles.txt --split-sentences --out data/articles""",
    "pairs": """example:
  mass prepare pairs --train news.tsv --langs en,zh --segment zh=jieba --out data/en-zh""",
    "labelled": """example:
  mass prepare labelled --train train.tsv --valid dev.tsv --out data/reviews
  mass prepare labelled --train reviews.csv --text-column review --label-column stars --out data/reviews""",
    "scored": """example:
  mass prepare scored --train essays.csv --text-column essay --label-column grade --out data/essays""",
    "multilabel": """example:
  mass prepare multilabel --train train.txt --test test.txt --out data/news
  mass prepare multilabel --train posts.csv --label-column tags --label-separator '|' --out data/posts""",
    "choices": """example:
  mass prepare choices --train questions.jsonl --out data/questions
  mass prepare choices --train a.tsv --context-column 2 --choice-columns 3 4 5 6 --label-column 7 --out data/codah""",
    "glue": """example:
  mass prepare glue --name mrpc --train train.tsv --valid dev.tsv --like google-bert/bert-base-uncased --out data/mrpc
  mass prepare glue --name mnli --train train.tsv --valid dev_matched.tsv dev_mismatched.tsv --out data/mnli""",
    "swag": """example:
  mass prepare swag --train train.csv --valid val.csv --like google-bert/bert-base-uncased --out data/swag""",
    "squad": """example:
  mass prepare squad --train train.json --valid dev.json --like google-bert/bert-base-uncased --out data/squad""",
}
_PAIR_LENGTH, _WHEN_PAIRS_ARE_LONGER = 1024, "longer training pairs are dropped, and other lines are cut"
_TRUNCATE_HELP = "cut long training pairs instead of dropping them, as for summaries"
_JOINED_COLUMNS_HELP = "several are joined (default: text)"
_PATHS: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend"}
_HELD_OUT_NAME = re.compile(r"(^|[/._-])(dev|val|valid|validation|test)([/._-]|\d*$)", re.IGNORECASE)
_SPLITS = ("train", "valid", "test")
_VOCABULARY_FLAGS = ("subwords", "vocab_size", "segment", "add_tokens", "separate_vocab", "like", "special_tokens")


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    description = "Turn raw text or tables into a data folder: tokenizer, dictionaries and fairseq's binary files."
    parser = commands.add_parser(
        "prepare", help="turn raw text into a data folder", description=description, epilog=_EXAMPLE
    )
    kinds = parser.add_subparsers(title="kinds of data", metavar="KIND", required=True)
    parallel = kinds.add_parser(
        "parallel", help="sentence pairs, monolingual text or both", description=description, epilog=_EXAMPLE
    )
    group = parallel.add_argument_group("text with one sentence per line, tables, or directories of either")
    add: Callable[..., argparse.Action] = group.add_argument
    add("--langs", required=True, metavar="A,B", help="language codes; the default direction is from A to B")
    add("--train", metavar="PREFIX", help="training pairs, in PREFIX.A and PREFIX.B", **_PATHS)
    add("--valid", metavar="PREFIX", help="validation pairs (default: a small part of --train)", **_PATHS)
    add("--test", metavar="PREFIX", help="test pairs", **_PATHS)
    add("--mono", type=assignment, nargs="+", action="extend", default=[], metavar="LANG=FILE", help="monolingual text")
    add("--truncate", action="store_true", help=_TRUNCATE_HELP)
    _columns.add_pair_column_flags(group)
    _columns.add_text_column_flag(group, f"of --mono tables; {_JOINED_COLUMNS_HELP}")
    add_table_flags(parallel)
    _add_shared_flags(parallel, _PAIR_LENGTH, _WHEN_PAIRS_ARE_LONGER, "lines of each training file")
    parallel.set_defaults(run=run_parallel, kind="parallel")

    lines, group = _add_file_kind(kinds, "lines", "a document on each line, or in each row of a table")
    _columns.add_text_column_flag(group, _JOINED_COLUMNS_HELP)
    _add_shared_flags(lines, None, "longer ones are cut", "training documents", languages=False)
    lines.set_defaults(run=run_running_text, kind="lines", split_sentences=False)

    docs, group = _add_file_kind(kinds, "docs", "a sentence on each line, and a blank line between documents")
    group.add_argument(
        "--split-sentences", action="store_true", help="each line is a document, as each row of a table is"
    )
    _columns.add_text_column_flag(group, _JOINED_COLUMNS_HELP)
    _add_shared_flags(docs, None, "longer sentences are cut", "training documents", languages=False)
    docs.set_defaults(run=run_running_text, kind="docs")

    pairs, group = _add_file_kind(kinds, "pairs", "a source and a target in each row")
    group.add_argument(
        "--langs", default="src,tgt", metavar="A,B", help="names of the two sides (default: %(default)s)"
    )
    group.add_argument("--truncate", action="store_true", help=_TRUNCATE_HELP)
    _columns.add_pair_column_flags(group)
    _add_shared_flags(pairs, _PAIR_LENGTH, _WHEN_PAIRS_ARE_LONGER, "pairs of each training file")
    pairs.set_defaults(run=run_parallel, kind="pairs", mono=[], text_column=[])

    _add_record_kinds(kinds)

    stories = kinds.add_parser(
        "stories",
        help="CNN/Daily Mail .story files",
        description="Turn .story files into pairs of an article (the language `ar`) and its highlights (`ti`).",
        epilog=_STORIES_EXAMPLE,
    )
    add = stories.add_argument_group("folders that hold .story files, at any depth").add_argument
    folders: dict[str, Any] = {**_PATHS, "metavar": "DIR"}
    add("--train", required=True, help="training stories; with --url-lists, all stories", **folders)
    add("--valid", help="validation stories (default: a small part of --train)", **folders)
    add("--test", help="test stories", **folders)
    add("--url-lists", type=Path, metavar="DIR", help="split by the official all_{train,val,test}.txt in DIR")
    add("--text-only", action="store_true", help="write the text as SPLIT.ar and SPLIT.ti, cut at --max-length words")
    add_encoding_flag(stories)
    _add_shared_flags(stories, 400, "longer ones are cut", "training stories")
    stories.set_defaults(run=run_stories)


def _add_record_kinds(kinds: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def add_kind(kind: str, form: str, run: Callable[[argparse.Namespace], None]) -> argparse._ArgumentGroup:
        parser, group = _add_file_kind(kinds, kind, form)
        _add_shared_flags(parser, None, "longer texts are cut", "training records", languages=False)
        parser.set_defaults(run=run)
        return group

    def add_table(kind: str, form: str, run: Callable[[argparse.Namespace], None]) -> argparse._ArgumentGroup:
        group = add_kind(kind, form, run)
        _columns.add_text_column_flag(group)
        _columns.add_label_column_flag(group)
        return group

    group = add_table("labelled", "a table of texts or pairs of texts with a label", run_labelled)
    missing_help = "labels that mark an unlabelled record, or '' for none (default: NA or a rare -1 among integers)"
    group.add_argument("--missing-labels", nargs="+", action="extend", metavar="LABEL", help=missing_help)
    exact_help = "keep spellings such as US and us, or 250 and 250.0, as different labels"
    group.add_argument("--exact-labels", action="store_true", help=exact_help)
    add_table("scored", "a table of texts or pairs of texts with a number", run_scored)

    group = add_table("multilabel", "texts with several labels, as a table or as __label__ lines", run_multilabel)
    _columns.add_label_separator_flag(group)
    group.add_argument("--exact-labels", action="store_true", help=exact_help)

    group = add_kind("choices", "a table of contexts, choices and which is right", run_choices)
    _columns.add_choice_column_flags(group)
    _columns.add_label_column_flag(group, "label; without a header, the last")
    _columns.add_first_label_flag(group)

    group = add_kind("glue", "a task of the GLUE benchmark", run_glue)
    group.add_argument("--name", required=True, help="cola, sst-2, mrpc, sts-b, qqp, mnli, qnli, rte or wnli")

    add_kind("swag", "the SWAG benchmark's sentences and endings", run_swag)

    squad, _ = _add_file_kind(
        kinds, "squad", "contexts, questions and answers in the JSON of SQuAD v1.1, or in a table"
    )
    _add_shared_flags(squad, None, "", "training questions", languages=False)
    squad.set_defaults(run=run_squad)


def _add_file_kind(
    kinds: "argparse._SubParsersAction[argparse.ArgumentParser]", kind: str, form: str
) -> tuple[argparse.ArgumentParser, argparse._ArgumentGroup]:
    """Return the parser of a kind whose splits are files or directories, and the group of the flags about those."""
    description = f"Make a data folder from files that hold {form}."
    parser = kinds.add_parser(kind, help=form, description=description, epilog=_FILE_EXAMPLES[kind])
    if kind == "glue":
        group = parser.add_argument_group("the benchmark's TSV files")
        add_encoding_flag(group)
    else:
        group = parser.add_argument_group(
            "files or directories; a table is CSV, TSV, JSON Lines, JSON, Parquet or xlsx"
        )
        add_table_flags(parser)
    group.add_argument("--train", required=True, metavar="FILE", help="training text", **_PATHS)
    for split, text in ("valid", "validation text (default: a small part of --train)"), ("test", "test text"):
        more = f"; a second file becomes the split {split}1" * (kind == "glue")
        group.add_argument(f"--{split}", metavar="FILE", help=text + more, **_PATHS)
    return parser, group


def _segmenter_of_text(text: str) -> tuple[str, str]:
    if text.rpartition("=")[2] != "jieba":
        raise argparse.ArgumentTypeError("the only segmenter is jieba; write --segment jieba")
    return "", "jieba"


def _add_shared_flags(
    parser: argparse.ArgumentParser, max_length: int | None, when_longer: str, records: str, *, languages: bool = True
) -> None:
    add = parser.add_argument_group("vocabulary").add_argument
    schemes = "sentencepiece", "subword-nmt", "wordpiece", "char", "space"
    add("--subwords", choices=schemes, help="default: sentencepiece")
    add("--vocab-size", type=positive, metavar="N", help="upper bound, with specials (default: suits the corpus)")
    read_segmenter, form = (segmenter, "LANG=jieba") if languages else (_segmenter_of_text, "jieba")
    add("--segment", type=read_segmenter, action="append", default=[], metavar=form, help="find Chinese words")
    add("--add-tokens", type=Path, metavar="FILE", help="tokens that are never split, one per line; may extend --like")
    add(
        "--like",
        type=Path,
        metavar="X",
        help="reuse the tokenizer and vocabulary of a data or model folder, a BERT vocab.txt, or a Hugging Face "
        "folder or name such as google-bert/bert-base-uncased",
    )
    add("--special-tokens", action="store_true", help="read text such as [SEP] or </s> as that special token")
    if languages:
        add("--separate-vocab", action="store_true", help="a vocabulary per language instead of a joint one")
    else:
        add("--lang", help="the language of --like to use, if it has a vocabulary for each")
    parser.set_defaults(lang=None, separate_vocab=False)
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=True, metavar="DATA", help="the folder to write")
    add("--overwrite", action="store_true", help="replace a data folder that this command wrote")
    add("--limit", type=positive, metavar="N", help=f"read only the first N {records}")
    if languages:
        add("--pairs-as-mono", action="store_true", help="store each side as monolingual text too, for MASS")
    length_help = f"most tokens in a line, with its end token: {when_longer} (default: {max_length or 'no limit'})"
    add(
        "--max-length",
        type=positive,
        default=max_length,
        metavar="N",
        help=length_help if when_longer else argparse.SUPPRESS,
    )


def run_parallel(args: argparse.Namespace) -> None:
    from mass.prepare.parallel import ParallelText

    text = ParallelText(
        langs=_langs(args),
        paths=_by_split(args),
        mono=[(lang, Path(name).expanduser()) for lang, name in args.mono],  # shells leave `~` alone after `en=`
        limit=args.limit,
        pairs_as_mono=args.pairs_as_mono,
        kind=args.kind,
        read_options=get_read_options(args),
        source_column=args.source_column,
        target_column=args.target_column,
        text_columns=args.text_column,
    )
    if args.truncate and not args.train:
        logger.warning("--truncate has no effect without --train")
    if args.pairs_as_mono and dict(args.mono).keys() >= set(text.langs):
        logger.warning("--pairs-as-mono has no effect, because --mono gives every language its text")
    _prepare(text, args, truncate=args.truncate)


def run_running_text(args: argparse.Namespace) -> None:
    from mass.prepare.documents import prepare_running_text
    from mass.prepare.running_text import TextColumns

    paths, columns, options = (
        _by_split(args),
        TextColumns(args.text_column, get_read_options(args)),
        _vocab_options(args),
    )
    print(
        prepare_running_text(
            args.kind, paths, columns, options, _output(args), args.limit, splits_sentences=args.split_sentences
        )
    )


def run_labelled(args: argparse.Namespace) -> None:
    from mass.prepare.labelled import prepare_labelled

    paths, columns, options = _by_split(args), _get_columns(args), _vocab_options(args)
    label_options = {"missing_labels": args.missing_labels, "exact_labels": args.exact_labels}
    print(prepare_labelled(paths, columns, options, _output(args), args.limit, **label_options))


def run_scored(args: argparse.Namespace) -> None:
    from mass.prepare.scored import prepare_scored

    print(prepare_scored(_by_split(args), _get_columns(args), _vocab_options(args), _output(args), args.limit))


def run_multilabel(args: argparse.Namespace) -> None:
    from mass.prepare.multilabel import prepare_multilabel

    paths, columns, options = _by_split(args), _get_columns(args), _vocab_options(args)
    label_options = {"separator": args.label_separator, "exact_labels": args.exact_labels}
    print(prepare_multilabel(paths, columns, options, _output(args), args.limit, **label_options))


def run_choices(args: argparse.Namespace) -> None:
    from mass.prepare.choices import ChoiceColumns, prepare_choices

    columns = ChoiceColumns.from_flags(
        args.context_column, args.choice_columns, args.label_column, get_read_options(args)
    )
    paths, options = _by_split(args), _vocab_options(args)
    print(prepare_choices(paths, columns, options, _output(args), args.limit, first_label=args.first_label))


def run_glue(args: argparse.Namespace) -> None:
    from mass.data.files import expand_paths
    from mass.prepare.glue import prepare_glue

    paths = {"train": _by_split(args)["train"]}
    for split in _SPLITS[1:]:  # named as fairseq-preprocess names several
        paths |= {
            f"{split}{index or ''}": [path] for index, path in enumerate(expand_paths(getattr(args, split) or ()))
        }
    print(prepare_glue(paths, args.name, _vocab_options(args), _output(args), args.limit, encoding=args.encoding))


def run_swag(args: argparse.Namespace) -> None:
    from mass.prepare.choices import prepare_swag

    print(prepare_swag(_by_split(args), get_read_options(args), _vocab_options(args), _output(args), args.limit))


def run_squad(args: argparse.Namespace) -> None:
    from mass.prepare.squad import prepare_squad

    print(prepare_squad(_by_split(args), _vocab_options(args), _output(args), args.limit, get_read_options(args)))


def run_stories(args: argparse.Namespace) -> None:
    from mass.prepare.parallel import write_plain_text
    from mass.prepare.stories import Stories

    # Every word is at least one token, so no word after the first --max-length is ever needed.
    stories = Stories(_by_split(args), args.url_lists, args.max_length, args.limit, args.pairs_as_mono, args.encoding)
    if not args.text_only:
        _prepare(stories, args, truncate=True)
        return
    for flag in (*_VOCABULARY_FLAGS, "pairs_as_mono", "overwrite"):
        if getattr(args, flag):
            raise UserError(f"{flag_of(flag)} applies to a data folder. Leave it out with --text-only.")
    for split, count in write_plain_text(stories, args.out).items():
        print(f"Wrote {count:,} lines to {args.out / split}.ar and .ti")


def _by_split(args: argparse.Namespace) -> dict[str, Any]:
    _warn_of_held_out_files(args.train or ())
    return {split: value for split in _SPLITS if (value := getattr(args, split))}


def _warn_of_held_out_files(training_paths: Sequence[Path]) -> None:
    """A data set's directory often contains all of its splits."""
    from mass.data.files import expand_paths

    for directory in filter(Path.is_dir, training_paths):
        names = (path.relative_to(directory).as_posix() for path in expand_paths([directory]))
        if name := next(filter(_HELD_OUT_NAME.search, names), None):
            logger.warning(f"--train {directory} includes {name}. If that is held-out data, name the files one by one.")


def _get_columns(args: argparse.Namespace) -> "Columns":
    from mass.prepare.columns import Columns

    return Columns(tuple(args.text_column), args.label_column, get_read_options(args))


def _langs(args: argparse.Namespace) -> list[str]:
    return [lang.strip() for lang in args.langs.split(",")]


def _vocab_options(args: argparse.Namespace) -> "VocabOptions":
    from mass.prepare.vocabulary import VocabOptions
    from mass.spec import ANY_LANGUAGE

    return VocabOptions(
        subwords=args.subwords,
        size=args.vocab_size,
        segment={lang or ANY_LANGUAGE: name for lang, name in args.segment},
        separate=args.separate_vocab,
        add_tokens=args.add_tokens,
        like=args.like,
        like_lang=args.lang,
        special_tokens=args.special_tokens,
    )


def _output(args: argparse.Namespace) -> "Output":
    from mass.prepare.writer import Output

    return Output(args.out, args.max_length, args.overwrite)


def _prepare(text: "Text", args: argparse.Namespace, *, truncate: bool) -> None:
    from mass.prepare.parallel import prepare_parallel

    print(prepare_parallel(text, _vocab_options(args), _output(args), truncate=truncate))
