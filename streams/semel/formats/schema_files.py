"""The `schema` option of a language whose schemas are JSON: a file, or the schema itself."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from semel.core.errors import ConfigError, Invalid, within
from semel.core.json import dumps, loads
from semel.core.options import checked

_TEXT_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


@checked
def schema_text(*, schema: str | Path | Mapping[str, Any]) -> str:
    """Compact JSON, so that a registry sees one schema however the file was laid out."""
    with within("schema"):
        try:
            return dumps(dict(schema) if isinstance(schema, Mapping) else parsed(_contents(Path(schema)))).decode()
        except Invalid as error:
            raise ConfigError(str(error)) from None


def parsed(text: str) -> Any:
    """Comments are passed over, as Java's parsers do."""
    try:
        bare = _TEXT_OR_COMMENT.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
        return loads(bare.encode(errors="surrogatepass"))
    except Invalid as error:
        raise ConfigError(str(error)) from None


def _contents(file: Path) -> str:
    try:
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        if str(file).lstrip().startswith(("{", "[", '"')):
            raise ConfigError("text is taken as a file's path. Give the schema as a table, or in a file.") from None
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"{file} cannot be read: {cause}. A path starts at the working directory.") from None
