"""Check an event against its pipeline's `model`."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from semel.core.errors import Invalid


class Model:
    def __init__(self, kind: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def validate(self, parsed: Any, data: bytes | None) -> Any:
        """The model for what the format gave. `data` is its JSON, if the format is JSON. Raises `Invalid`."""
        try:
            return self._adapter.validate_python(parsed)
        except ValidationError as error:
            problem = error.errors()[0]
            raise Invalid(f'model: "{".".join(map(str, problem["loc"]))}": {problem["msg"]}') from None
        except Exception as error:
            raise Invalid(f"model: a validator raised {type(error).__name__}") from error
