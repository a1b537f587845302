"""Tell which errors have one cause: those that differ only in the parts that vary, such as ids and numbers."""

import re

ANY = "*"
#: Quoted text, or a word with a digit or an @ in it. A receiver's status tells causes apart, so it is left.
VARYING = re.compile(
    r"""("[^"]*"|(?<!\w)'[^']*'|(?<![\w.@+-])(?<!answered )(?=[\w.+-]*[\d@])[\w.@+-]*[\w@])""", re.ASCII
)


def shape(error: str) -> tuple[str, ...]:
    """Equal for errors of one cause."""
    return tuple(VARYING.split(error)[::2])
