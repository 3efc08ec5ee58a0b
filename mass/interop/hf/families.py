"""All families, in the order in which an export tries them."""

from mass.interop.hf.bart import BART, FSMT, MARIAN, PEGASUS
from mass.interop.hf.encoders import ALBERT, BERT, DISTILBERT, ROBERTA, XLM_ROBERTA
from mass.interop.hf.gpt2 import GPT2
from mass.interop.hf.t5 import T5, T5_V1_1

FAMILIES = (DISTILBERT, XLM_ROBERTA, ROBERTA, BERT, ALBERT, GPT2, T5, T5_V1_1, BART, PEGASUS, MARIAN, FSMT)
