"""An embedder that runs a small ONNX model in this process."""

import atexit
import json
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._core.errors import ConfigError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 512
_POOLING = "1_Pooling/config.json"
_WEIGHTS = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"]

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
    deadline = time.monotonic() + 2
    while _running and time.monotonic() < deadline:
        time.sleep(0.01)


class LocalEmbedder:
    """Embeds on the CPU. The model is fetched and loaded here, so no call ever waits for that.

    Args:
        model: A name on the Hugging Face hub, or a folder, with `tokenizer.json` and an ONNX file.
        query_prefix: Put before each query, for a model that was trained so, such as "query: ".
        passage_prefix: Put before each passage.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        query_prefix: str = "",
        passage_prefix: str = "",
    ) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer
        except ImportError as error:
            raise ImportError(
                f"LocalEmbedder needs {error.name}; install the extra with: "
                "pip install 'toolkeep[embeddings]'"
            ) from error
        self.model = os.fspath(model)
        self._query_prefix, self._passage_prefix = query_prefix, passage_prefix
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool of threads would not survive a fork
        try:
            folder = _folder(self.model)
            weights = next(path for name in _WEIGHTS if (path := folder / name).exists())
            self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
            self._unknown = {*map(self._tokenizer.token_to_id, ("[UNK]", "<unk>"))}
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            pooling = folder / _POOLING
            modes = json.loads(pooling.read_text()) if pooling.exists() else {}
            self._first_token = bool(modes.get("pooling_mode_cls_token"))
            self._embed("A model that can't run is refused now.")
        except Exception as error:
            raise ConfigError(f"can't load the embedding model {self.model}: {error}") from error

    def embed_query(self, text: str) -> list[float]:
        """All zeros for a text that the model can't read: to it, all such texts are the same."""
        ids = self._tokenizer.encode(text, add_special_tokens=False, padding=None).ids
        vector = self._embed(self._query_prefix + text)
        readable = 2 * sum(id_ in self._unknown for id_ in ids) < len(ids)
        return vector if readable else [0.0] * len(vector)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One by one: in a batch, a quantized model lets the texts change each other's vectors.
        return [self._embed(self._passage_prefix + text) for text in texts]

    @_not_at_exit()
    def _embed(self, text: str) -> list[float]:
        import numpy
        from tokenizers import Truncation

        # The tokenizer's file may ask for padding, and for a cut far short of the model's limit.
        cut = Truncation(max_length=MAX_TOKENS)
        ids = numpy.array([self._tokenizer.encode(text, padding=None, truncation=cut).ids], "int64")
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {each.name: known[each.name] for each in self._session.get_inputs()}
        vector = self._session.run(None, inputs)[0][0]
        if vector.ndim == 2:
            vector = vector[0] if self._first_token else vector.mean(axis=0)
        values: list[float] = (vector / numpy.linalg.norm(vector)).tolist()
        return values


def _folder(model: str) -> Path:
    """Where the model's files are, after a download if it is the first use."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    folder = Path(model).expanduser()
    if folder.is_dir() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        if not _is_complete(folder):
            raise FileNotFoundError(f"it is no folder with tokenizer.json and one of {_WEIGHTS}")
        return folder
    cached = try_to_load_from_cache(model, "tokenizer.json")
    if isinstance(cached, str) and _is_complete(Path(cached).parent):
        return Path(cached).parent  # the hub is not asked again, so the vectors stay the same
    folder = Path(hf_hub_download(model, "tokenizer.json")).parent
    with suppress(errors.EntryNotFoundError):
        hf_hub_download(model, _POOLING)
    for name in _WEIGHTS:
        try:
            hf_hub_download(model, name)
            return folder
        except errors.EntryNotFoundError as error:
            missing = error
    raise FileNotFoundError(f"none of {_WEIGHTS} could be fetched ({missing})")


def _is_complete(folder: Path) -> bool:
    return (folder / "tokenizer.json").exists() and any((folder / n).exists() for n in _WEIGHTS)
