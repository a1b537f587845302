"""A sentence model on ONNX, from Hugging Face or from a folder with the same layout."""

import json
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from semel import ConfigError, SemelError

_WEIGHTS = "onnx/model.onnx"
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 128


class SentenceModel:
    """Making one may download it, and calling it computes, so both belong in a thread."""

    def __init__(self, model: str) -> None:
        weights, tokenizer = _file(model, _WEIGHTS), _file(model, _TOKENIZER)
        if weights is None or tokenizer is None:
            raise ConfigError(
                f'model: "{model}" has no {_TOKENIZER if weights else _WEIGHTS}. '
                f"Name a Hugging Face model or a folder that has {_WEIGHTS} and {_TOKENIZER}."
            )
        pooling = _file(model, _POOLING)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # lanes already run side by side, and the loop needs a core
        try:
            self._first_token = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
            self(["a trial"])
        except Exception as error:  # neither library has an error class of its own
            raise ConfigError(f'model: "{model}" does not run: {error}. Fetch it again, or choose another.') from None

    def __call__(self, texts: list[str]) -> list[list[float]]:
        # One at a time: in a padded batch, a text's vector would depend a little on its neighbours.
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> Any:
        *start, end = self._tokenizer.encode(text, padding=None, truncation=None).ids
        ids = numpy.array([[*start[: _MOST_TOKENS - 1], end]], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        [tokens] = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
        if tokens.ndim == 1:  # the model pools by itself
            return tokens.tolist()
        return (tokens[0] if self._first_token else tokens.mean(axis=0)).tolist()


def _file(model: str, name: str) -> Path | None:
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder / name if (folder / name).is_file() else None
    if folder.is_absolute() or model.startswith("."):
        raise ConfigError(f'model: there is no folder "{model}". Name one that exists, or a Hugging Face model.')
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # its errors come from three libraries
        # A mirror's 404 lacks the hub's own headers, and so arrives as the cause of another error.
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(answer is not None and answer.status_code == 404 for answer in answers):
            return None
        raise SemelError(
            f'model: {name} of "{model}" could not be fetched from Hugging Face ({type(error).__name__}). '
            "Check the name and the network, or set model to a folder that holds it."
        ) from None
