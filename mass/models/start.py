"""The weights that training starts from: a checkpoint that fairseq will restore, one to reload, or word vectors."""

import logging
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import torch

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.folder import StoredModel
from mass.inference.hub import open_model
from mass.interop.pickles import load_pickle
from mass.interop.summarizer import PRETRAINED, import_summarizer, is_summarizer
from mass.models.presets import is_preset
from mass.nn.network import Network
from mass.nn.transfer import Transfer, check_compatible, transfer
from mass.nn.weights import check_weights, draw_normal
from mass.spec import ModelSpec
from mass.store.folder import DataFolder
from mass.text.pieces import WORD_START
from mass.text.vectors import read_vectors
from mass.vocab import Vocab
from mass.zoo import FROM_START

logger = logging.getLogger(__name__)

_LAST = "checkpoint_last.pt"
_BERT_STD = 0.02


def open_start(path: Path, flag: str, data: DataFolder | None = None) -> Checkpoint:
    """A checkpoint, a model folder, or a Hugging Face folder or name. Its tokenizers must agree with `data`'s."""
    if path.is_file() or (path.suffix == ".pt" and not path.is_dir()):
        return Checkpoint.read(path, flag)
    model = _open_once(path, tuple(file.stat().st_mtime_ns for file in path.glob("*.safetensors")))
    if data:
        model.check_tokenizers(data)
    return Checkpoint(model.spec, dict(model.weights))


@lru_cache(maxsize=1)
def _open_once(path: Path, _written: tuple[int, ...]) -> StoredModel:
    """Planning a run looks at its start several times, and importing a published model takes seconds."""
    return open_model(path)


def load_start_weights(
    network: Network, args: Namespace, vocabs: Mapping[str, Vocab], data: DataFolder
) -> Transfer | None:
    """Initialize `network`. Return what was taken from `--reload-checkpoint`, or None if it was not read."""
    flag, path = _named_start(args)
    result = None
    if not (restored := will_be_restored(network, args, flag)):
        draw_first_weights(network, args, vocabs)
    if flag and not restored:
        checkpoint = _read_start(Path(path), flag, network.spec, next(iter(vocabs.values())), data)
        result = transfer(network, checkpoint.spec, checkpoint.weights, path, vocabs)
        loaded, dropped, new = (", ".join(parts) or "nothing" for parts in vars(result).values())
        logger.info(f"loaded {loaded} from {path}; dropped: {dropped}; new: {new}", extra={"is_detail": True})
    _open_once.cache_clear()
    return result


def will_be_restored(network: Network, args: Namespace, start_flag: str | None = None) -> bool:
    """Whether fairseq will load a checkpoint into the network. One that does not fit is refused."""
    if restored := _checkpoint_to_restore(args, start_flag):
        _check_restorable(network, *restored)
    return restored is not None


@dataclass(frozen=True)
class InitialSpec:
    """The spec of the weights that a run begins with."""

    spec: ModelSpec
    restore_flag: str | None = None  # if fairseq loads these weights unchanged, the flag that names them
    is_resumed: bool = False  # the run that wrote them continues, with its optimizer state


def find_initial_spec(args: Namespace) -> InitialSpec | None:
    """Read the spec of the checkpoint that fairseq will restore or, without one, of `--reload-checkpoint`.

    Return None for random weights, and for the original summarization program's, which have no spec.
    """
    flag, name = _named_start(args)
    if restored := _checkpoint_to_restore(args, flag):
        path, flag = restored
        is_new_run = flag == "--finetune-from-model" or (flag == "--restore-file" and args.reset_optimizer)
        return InitialSpec(Checkpoint.read(path, flag).spec, flag, is_resumed=not is_new_run)
    if not flag:
        if args.arch == FROM_START:
            raise UserError(
                f"--arch {args.arch} takes its shape from other weights. Name them with --reload-checkpoint."
            )
        return None
    if not (path := Path(name)).is_file():
        return InitialSpec(open_start(path, flag).spec)
    state = load_pickle(path, flag)
    return (
        None if is_summarizer(state) and args.arch != FROM_START else InitialSpec(Checkpoint.of(state, path, flag).spec)
    )


def inherit_settings(spec: ModelSpec, initial: InitialSpec | None, target_vocab: Vocab) -> ModelSpec:
    """Copy into `spec` what belongs to the initial weights and has no flag: special tokens and generation defaults."""
    if initial is None:
        return spec
    if "lm" not in spec.heads:
        return replace(spec, frame=initial.spec.frame)
    # Training ends each target with the vocabulary's end token, whichever tokens stopped the initial model.
    return replace(spec, frame=initial.spec.frame.with_stop_token(target_vocab.eos), generation=initial.spec.generation)


def allow_input_length(spec: ModelSpec, length: int) -> ModelSpec:
    """Remove the tokenizer's limit from a model that is trained on inputs of up to `length` tokens, if it is lower."""
    return replace(spec, frame=replace(spec.frame, max_length=None)) if length > spec.max_input_length else spec


def _named_start(args: Namespace) -> tuple[str | None, str]:
    starts = {
        "--reload-checkpoint": args.reload_checkpoint,
        "--load-from-pretrained-model": args.load_from_pretrained_model,
    }
    given = [flag for flag, path in starts.items() if path]
    if len(given) > 1:
        raise UserError(f"{' and '.join(given)} both name the weights to start from. Give one of them.")
    if given and (getattr(args, "encoder_embed_path", None) or getattr(args, "decoder_embed_path", None)):
        raise UserError(f"{given[0]} would overwrite the word vectors of --encoder/decoder-embed-path.")
    return (given[0], starts[given[0]]) if given else (None, "")


def _read_start(path: Path, flag: str, spec: ModelSpec, vocab: Vocab, data: DataFolder) -> Checkpoint:
    """Weights of the original summarization program hold no dictionary, so they are taken to be for `vocab`."""
    if not path.is_file():
        return open_start(path, flag, data)
    state = load_pickle(path, flag)
    if is_summarizer(state):
        return Checkpoint(*import_summarizer(state, PRETRAINED, lambda _: vocab, str(path), like=spec))
    return Checkpoint.of(state, path, flag)


def draw_first_weights(network: Network, args: Namespace, vocabs: Mapping[str, Vocab]) -> None:
    """Recurrent and convolutional stacks have no norms, and keep a start that suits their width."""
    deep = getattr(args, "deep_init", False)
    like_bert = deep or (is_preset(args) and network.spec.encoder.kind == "transformer")
    if (std := getattr(args, "init_std", _BERT_STD if like_bert else None)) is not None:
        if not std > 0:
            raise UserError(f"--init-std must be above 0; found {std}.")
        draw_normal(network, std, deep)
    for side in ("encoder", "decoder"):
        if path := getattr(args, f"{side}_embed_path", None):
            for name, language in network.spec.languages.items():
                if getattr(language, side):
                    _load_word_vectors(network.table(name, side), vocabs[name], Path(path))


def _checkpoint_to_restore(args: Namespace, start_flag: str | None) -> tuple[Path, str] | None:
    """The file that fairseq's `load_checkpoint` will choose, and the flag that names it."""
    others = {"--continue-once": args.continue_once, "--finetune-from-model": args.finetune_from_model}
    if args.restore_file != _LAST:
        others = {"--restore-file": args.restore_file.replace(".pt", f"{args.checkpoint_suffix}.pt")}
    elif (last := Path(args.save_dir, f"checkpoint_last{args.checkpoint_suffix}.pt")).exists():
        return last, "--save-dir"
    for flag, path in others.items():
        if path:
            if start_flag and flag != "--restore-file":
                raise UserError(f"{start_flag} and {flag} both name the weights to start from. Give one of them.")
            return Path(path), flag
    return None


def _check_restorable(network: Network, path: Path, flag: str) -> None:
    """fairseq checks only shapes, and starts from random weights if `--restore-file` is missing."""
    checkpoint = Checkpoint.read(path, flag)
    if checkpoint.spec.languages.keys() == network.spec.languages.keys():
        check_compatible(checkpoint.spec, network.spec, str(path))
    if any(getattr(checkpoint.spec, part) != getattr(network.spec, part) for part in ("languages", "heads", "pooler")):
        raise UserError(
            f"{flag}: {path} has other languages, heads or sharing flags than this run. To start from its weights, "
            "name it with --reload-checkpoint and use a new --save-dir."
        )
    check_weights(network, checkpoint.weights, f"{flag}: {path}")
    if flag == "--finetune-from-model":
        logger.info(f"loaded everything from {path}; dropped: nothing; new: nothing")


@torch.no_grad()
def _load_word_vectors(table: torch.Tensor, vocab: Vocab, path: Path) -> None:
    ids = vocab.word_ids
    vectors = read_vectors(path, {*ids, *(token.removeprefix(WORD_START) for token in ids)}, table.shape[1])
    has_marks = any(word.startswith(WORD_START) for word in vectors)
    needs_marks = not has_marks and any(token.startswith(WORD_START) for token in ids)
    found = 0
    for token, index in ids.items():
        if (word := _whole_word(token) if needs_marks else token) in vectors:
            table[index] = torch.from_numpy(vectors[word])
            found += 1
    if not found:
        raise UserError(f"{path} has a vector for none of the {len(vocab):,} tokens of the dictionary.")
    logger.info(f"found vectors for {found:,} of {len(vocab):,} tokens in {path}")


def _whole_word(piece: str) -> str:
    """Or "" for the inside of a word. Chinese words and punctuation, which have no case, often follow no space."""
    return piece.removeprefix(WORD_START) if piece.startswith(WORD_START) or piece.lower() == piece.upper() else ""
