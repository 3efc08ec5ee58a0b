"""Importing this module registers everything with fairseq, whose own search of a user directory is partial."""

import mass.models.transformer_mass
import mass.models.translator
import mass.models.xtransformer
import mass.optim.adam
import mass.optim.bert_adam
import mass.optim.muon
import mass.optim.wsd
import mass.scoring
import mass.tasks.masked_s2s
import mass.tasks.translation_mass
import mass.tasks.xmasked_seq2seq
import mass.tasks.zoo  # noqa: F401
from mass import compat
from mass.models import presets
from mass.tasks import _interactive, _loading, _preprocess, _waits

presets.register()
compat.apply()
_loading.accept_model_folders()
_preprocess.guard()
_interactive.read_lines_as_elsewhere()
_waits.fetch_statistics_with_the_norm()
_loading.default_validation_flags()
