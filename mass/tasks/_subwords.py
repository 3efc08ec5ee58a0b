"""A data directory's tokenizers in the form of fairseq's `--bpe`, for fairseq-interactive and the hub interface."""

from mass.inference.texts import UnknownTokenReporter
from mass.text.codec import Codec
from mass.text.tokenizer import Tokenizer

_MAX_EXCERPT_LENGTH = 30  # characters that identify an input; fairseq passes no line number


class DirectorySubwords:
    """Encodes as `mass generate` does: NFC and NFD input alike, with a warning about unknown tokens."""

    def __init__(self, source_codec: Codec, target_tokenizer: Tokenizer | None) -> None:
        self._source_codec, self._target_tokenizer = source_codec, target_tokenizer
        self._unknown_tokens = UnknownTokenReporter(source_codec)

    def encode(self, text: str) -> str:
        ids = self._source_codec.encode(text)
        self._unknown_tokens.report(f"the input {text[:_MAX_EXCERPT_LENGTH]!r}", text, ids)
        return " ".join(self._source_codec.vocab.tokens[index] for index in ids)

    def decode(self, pieces: str) -> str:
        return self._target_tokenizer.decode(pieces.split()) if self._target_tokenizer else pieces
