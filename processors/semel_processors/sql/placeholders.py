"""Find the `:name` placeholders in a statement, passing over its strings, quoted names and comments."""

import re
from typing import NamedTuple

from semel import ConfigError

_COMMON = r"""
    (?P<blank> \s+ | --[^\n]* ) | (?P<comment> /\* ) | '[^']*' | "[^"]*" | :: | (?P<end> ; )
    | (?<!\w) : (?P<name> [^\W\d]\w* ) | \w[\w$]* | (?P<unclosed> ['"] ) | .
"""
_SQLITE = re.compile(r"`[^`]*` | \[[^\]]*\] | (?P<foreign> \?\d* | [@$]\w+ ) |" + _COMMON, re.X | re.S)
_POSTGRES = re.compile(
    r"[eE]'(?:[^'\\]|\\.|'')*' | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag) | (?P<foreign> \$\d+ ) |" + _COMMON,
    re.X | re.S,
)
# These would part the statement from its inbox row, or cannot run in a transaction.
_TRANSACTION_CONTROL = re.compile(
    r"(?i)abort|attach|begin|commit|copy|end|pragma|prepare|release|rollback|savepoint|start|vacuum"
)
_MAY_END = re.compile(r"(?i)\b(?:abort|begin|commit|end|prepare|rollback|start)\b")
_ENDS = re.compile(r"(ABORT|BEGIN|COMMIT|END|(?:PREPARE|START) TRANSACTION|ROLLBACK(?! (?:WORK |TRANSACTION )?TO )) ")


class Statement(NamedTuple):
    """SQL with the driver's own placeholders, and the name that each of them stands for."""

    sql: str
    names: list[str]


def parse(text: str, *, sqlite: bool) -> Statement:
    parts: list[str] = []
    names: list[str] = []
    position, ended = 0, False
    while token := (_SQLITE if sqlite else _POSTGRES).match(text, position):
        position = token.end()
        if token["comment"]:
            position = _comment_end(text, position, nests=not sqlite)
        if token["comment"] or token["blank"]:
            if parts:
                parts.append(text[token.start() : position])
        elif token["end"]:
            ended = True
        elif ended:
            raise ConfigError('statement: there is more after a ";". Give several statements as a list.')
        elif token["unclosed"]:
            raise ConfigError(f"statement: the {token[0]} at character {position} is never closed.")
        elif token["foreign"]:
            raise ConfigError(f"statement: write a placeholder as :name, not as {token[0]}.")
        elif not parts and _TRANSACTION_CONTROL.fullmatch(token[0]):
            raise ConfigError(
                f"statement: {token[0].upper()} cannot run inside the step's own transaction. Leave it out."
            )
        elif token["name"]:
            names.append(token["name"])
            # A number for each use lets PostgreSQL infer a type for each.
            parts.append("?" if sqlite else f"${len(names)}")
        else:
            parts.append(token[0])
    if not parts:
        raise ConfigError("statement is empty. Write the SQL to run.")
    return Statement("".join(parts), names)


def transaction_control(text: str) -> str | None:
    """The first command in PostgreSQL statements that would begin or end a transaction. Savepoints do neither."""
    if not _MAY_END.search(text):
        return None
    position = 0
    statements: list[list[str]] = [[]]
    while token := _POSTGRES.match(text, position):
        position = token.end()
        if token["comment"]:
            try:
                position = _comment_end(text, position, nests=True)
            except ConfigError:
                return None  # the server runs none of it
        elif token["end"]:
            statements.append([])
        elif not token["blank"] and len(statements[-1]) < 3:
            statements[-1].append(token[0].upper())
    return next((found[1] for words in statements if (found := _ENDS.match(" ".join([*words, ""])))), None)


def _comment_end(text: str, start: int, *, nests: bool) -> int:
    depth = 1
    for mark in re.compile(r"/\*|\*/" if nests else r"\*/").finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise ConfigError(f"statement: the comment at character {start - 1} is never closed.")
