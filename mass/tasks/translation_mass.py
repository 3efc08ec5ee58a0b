"""`--task translation_mass`: the fine-tuning of the summarization program of MASS, on one pair of languages."""

from argparse import Namespace
from pathlib import Path

from fairseq.tasks import register_task

from mass.steps import STEP_FLAGS
from mass.store.folder import DataFolder
from mass.tasks.xmasked_seq2seq import XMaskedSeq2SeqTask


@register_task("translation_mass")
class TranslationMassTask(XMaskedSeq2SeqTask):
    """Like fairseq's `translation`, it needs no flag to name the direction."""

    def __init__(self, args: Namespace) -> None:
        if not (args.source_lang or args.target_lang or any(getattr(args, name) for name in STEP_FLAGS)):
            # On `args`, so that checkpoints remember it.
            args.source_lang, args.target_lang = DataFolder(Path(args.data)).direction()
        super().__init__(args)
