"""What `mass.load()` returns."""

from mass.inference.encoding import Encoding
from mass.inference.generator import Generating
from mass.inference.prediction import Predicting


class Model(Generating, Predicting, Encoding):
    """`generate` and `stream`, `predict`, `encode` and `tokenize`. Each refuses a model that cannot do it."""
