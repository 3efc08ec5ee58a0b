"""Questions and their contexts in, stretches of the contexts out."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mass.errors import UserError
from mass.evaluation.spans import Answer
from mass.inference.answers import answer_logits
from mass.inference.inputs import Input
from mass.inference.loaded import Loaded
from mass.items.plan import Text
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES
from mass.items.windows import plan_answer_spans
from mass.spec import ONE_LANGUAGE
from mass.store.atomic import write_file
from mass.store.folder import DataFolder
from mass.store.questions import Question, QuestionFile, Questions, open_questions

_N_BEST_FIELDS = "text", "probability", "start_logit", "end_logit"


def answer(
    model: Loaded, pairs: Sequence[tuple[str, str]], top: int = 1, settings: Settings | None = None
) -> list[list[Answer]]:
    """Up to `top` answers for each question and context, the best first. A context may be of any length."""
    if not pairs:
        return []
    settings = settings or OBJECTIVES["answer_span"].resolve_settings(model.spec)
    folder = _in_memory(Path("input"), [Question(str(number), *pair) for number, pair in enumerate(pairs)], model)
    vocab = model.codec(model.input_language()).vocab
    text = Text(folder, "input", ONE_LANGUAGE, vocab, vocab, model.spec.frame, seed=0, training=False)
    planned = plan_answer_spans(text, replace(settings, n_best=max(settings.n_best, top)))
    assert planned.judge is not None
    windows = (planned.items[index] for index in range(len(planned.items)))
    logits = answer_logits(model, [Input(window.tokens, window.second_text) for window in windows])
    return [answers[:top] for answers in planned.judge(logits).predictions]


def write_answers(out: Path, folder: DataFolder, split: str, predictions: Sequence[Sequence[Answer]]) -> list[Path]:
    """Into the folder `out`, in the form that SQuAD's own scorer reads."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for predictions.json and nbest_predictions.json.")
    by_id = dict(zip(open_questions(folder, split).raw.ids, predictions, strict=True))
    files = {
        out / "predictions.json": {name: answers[0].text for name, answers in by_id.items()},
        out / "nbest_predictions.json": {
            name: [{field: getattr(found, field) for field in _N_BEST_FIELDS} for found in answers]
            for name, answers in by_id.items()
        },
    }
    out.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_file(path, (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode())
    return list(files)


def _in_memory(path: Path, questions: Sequence[Question], model: Loaded) -> DataFolder:
    return QuestionFile(path, Questions.encode(questions, model.codec(model.input_language()).locate))
