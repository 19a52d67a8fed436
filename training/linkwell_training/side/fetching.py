"""Gets a sentence encoder from a folder, or from a model hub, once."""

import logging
from contextlib import suppress
from pathlib import Path

import torch

from linkwell_core.errors import InputError, SetupError
from linkwell_core.side.sentences import SentenceEncoder

_TOKENIZER = "tokenizer.json"
_MODELS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"

log = logging.getLogger(__name__)


def fetch_encoder(name: str) -> SentenceEncoder:
    """`name` is a folder, or else a repository on the hub."""
    folder = Path(name) if Path(name).is_dir() else _downloaded(name)
    if not (model := _model_in(folder)):
        raise InputError(f"the text model {name} needs {_TOKENIZER} and {_MODELS[-1]}")
    files = model.read_bytes(), (folder / _TOKENIZER).read_bytes()
    encoder = SentenceEncoder(*files, torch.get_num_threads())
    try:
        _ = encoder.width
    except SetupError as error:
        raise InputError(f"cannot use the text model {name}: {error!s:.300}") from error
    return encoder


def _model_in(folder: Path) -> Path | None:
    found = (folder / name for name in _MODELS if (folder / name).is_file())
    return next(found, None) if (folder / _TOKENIZER).is_file() else None


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    with suppress(OSError, ValueError):
        folder = Path(hf_hub_download(name, _TOKENIZER, local_files_only=True)).parent
        if _model_in(folder):
            return folder
    log.info("Fetching the text model %s. Later runs reuse it.", name)
    try:
        folder = Path(hf_hub_download(name, _TOKENIZER)).parent
        for model in _MODELS:
            with suppress(RemoteEntryNotFoundError):
                hf_hub_download(name, model)
                break
    except Exception as error:  # the hub's and the network's errors share no other base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the text model {name} is no folder, and cannot be fetched ({cause:.200})"
        ) from error
    return folder
