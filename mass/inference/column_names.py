"""The usual names of text columns in public data sets."""

SINGLE_NAMES = (("text",), ("sentence",), ("text_a",))
PAIR_NAMES = (
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
)
SPAN_NAMES = ("question", "context")

COMMON_NAMES = frozenset(name for names in (*SINGLE_NAMES, *PAIR_NAMES, SPAN_NAMES) for name in names)
