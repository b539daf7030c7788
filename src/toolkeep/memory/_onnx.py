"""Runs a small ONNX model, with its tokenizer."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from .._core.versions import missing_extra
from ._model_files import TOKENIZER, WEIGHTS

MAX_TOKENS = 512
EXIT_TIMEOUT = 2.0

_running: set[int] = set()
_exiting = threading.Event()


@contextmanager
def _not_at_exit() -> Iterator[None]:
    """A daemon thread that is inside onnxruntime when Python ends makes the process abort."""
    _running.add(threading.get_ident())
    try:
        if _exiting.is_set() and threading.current_thread().daemon:
            raise RuntimeError("the program is ending")
        yield
    finally:
        _running.discard(threading.get_ident())


@atexit.register
def _let_runs_end() -> None:
    _exiting.set()
    deadline = time.monotonic() + EXIT_TIMEOUT
    while _running and time.monotonic() < deadline:
        time.sleep(0.01)


def require_extra(user: str) -> None:
    try:
        for module in ("huggingface_hub", "numpy", "onnxruntime", "tokenizers"):
            import_module(module)
    except ImportError as error:
        raise missing_extra("embeddings", f"{user} needs {error.name}") from error


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool of threads would not survive a fork
        weights = next(path for name in WEIGHTS if (path := folder / name).exists())
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        tokenizer, self._encode = _tokenizer(folder / TOKENIZER)
        self._unknown = {*map(tokenizer.token_to_id, ("[UNK]", "<unk>"))}

    @_not_at_exit()
    def can_read(self, text: str) -> bool:
        """Whether it knows more than half of the text's tokens."""
        ids = self._encode(text, add_special_tokens=False).ids
        return 2 * sum(id_ in self._unknown for id_ in ids) < len(ids)

    @_not_at_exit()
    def run(self, text: str | tuple[str, str]) -> Any:
        """One text or pair a run: in a batch, a quantized model lets them change each other."""
        import numpy

        encoding = self._encode(text)
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        names = [each.name for each in self._session.get_inputs()]
        inputs = {name: numpy.array([known[name]], "int64") for name in names}
        return self._session.run(None, inputs)[0][0]


def _tokenizer(path: Path) -> tuple[Any, Any]:
    """The tokenizer, and its function to encode a text or a pair.

    The file may ask for padding, and for a cut far short of the model's limit. tokenizers 1 turns
    those off in another way than the versions before it, which transformers needs.
    """
    tokenizers = import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(os.fspath(path))
    if hasattr(tokenizer, "compile"):
        compiled, cut = tokenizer.compile(), tokenizers.Truncation(MAX_TOKENS)
        return compiled, partial(compiled.encode, padding=None, truncation=cut)
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    def encode(text: str | tuple[str, str], **options: bool) -> Any:
        return tokenizer.encode(*([text] if isinstance(text, str) else text), **options)

    return tokenizer, encode
