"""The one exception that is reported without a traceback, and how its messages spell a flag."""


class UserError(ValueError):
    """Bad flags or files. The message says what was found, why it is wrong and what to do."""


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
