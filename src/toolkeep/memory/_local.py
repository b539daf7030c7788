"""An embedder and a reranker that run a small ONNX model in this process.

Its files are found in a folder, or fetched once from the Hugging Face hub.
"""

import atexit
import json
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from .._core.errors import ConfigError
from .._core.versions import missing_extra

TOKENIZER = "tokenizer.json"
WEIGHTS = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"]

MAX_TOKENS = 512
EXIT_TIMEOUT = 2.0

_running: set[int] = set()
_exiting = threading.Event()

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_POOLING_FILE = "1_Pooling/config.json"
_TRIAL = "A model that can't run is refused now."

# From the vectors of a text's tokens to one vector. Its length doesn't matter.
_POOLINGS: dict[str, Callable[[Any], Any]] = {
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.mean(axis=0),
    "weightedmean": lambda tokens: range(1, len(tokens) + 1) @ tokens,
}
# Before `pooling_mode`, sentence-transformers wrote a flag for each.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
}


def model_folder(model: str, optional: str | None = None) -> Path:
    """`optional` names a file that not every model has, and that must be used where it is."""
    folder = Path(model).expanduser()
    if folder.is_dir() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        if not _is_complete(folder):
            raise FileNotFoundError(f"it is no folder with {TOKENIZER} and one of {WEIGHTS}")
        return folder
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, TOKENIZER)
    if isinstance(cached, str) and _is_complete(folder := Path(cached).parent):
        if optional:
            _complete_cached(model, folder, optional)
        return folder  # no newer revision is looked for, so the vectors stay the same
    folder = Path(hf_hub_download(model, TOKENIZER)).parent
    if optional:
        _fetch(model, folder, optional)  # before the weights, which make the folder complete
    if not any(_fetch(model, folder, name) for name in WEIGHTS):
        raise FileNotFoundError(f"it has none of {WEIGHTS}; export it to ONNX, into a folder")
    return folder


def _is_complete(folder: Path) -> bool:
    return (folder / TOKENIZER).exists() and any((folder / name).exists() for name in WEIGHTS)


def _complete_cached(model: str, folder: Path, name: str) -> None:
    """Another program may have cached the model without this file. Offline, it must still load."""
    from huggingface_hub import try_to_load_from_cache

    if try_to_load_from_cache(model, name, revision=folder.name) is None:
        try:
            _fetch(model, folder, name, revision=folder.name)
        except OSError:
            message = f"the hub can't be asked whether {model} has a {name}; it is used without"
            warnings.warn(message, stacklevel=4)


def _fetch(model: str, folder: Path, name: str, revision: str | None = None) -> bool:
    """False only if the hub says that there is no such file. A download that fails raises."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import EntryNotFoundError  # type: ignore[attr-defined]

    try:
        hf_hub_download(model, name, revision=revision)
    except EntryNotFoundError as error:  # which is also what a failed connection becomes
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if not any(getattr(response, "status_code", None) == 404 for response in responses):
            raise
        _note_absence(folder, name)
        return False
    return True


def _note_absence(snapshot: Path, name: str) -> None:
    """As the hub's client does, except after a mirror's bare 404."""
    marker = snapshot.parents[1] / ".no_exist" / snapshot.name / name
    with suppress(OSError):  # the cache may be read-only
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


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
        require_extra("LocalEmbedder")
        self.model = os.fspath(model)
        self._query_prefix, self._passage_prefix = query_prefix, passage_prefix
        try:
            folder = model_folder(self.model, optional=_POOLING_FILE)
            self._pool = _pooling(folder / _POOLING_FILE)
            self._model = OnnxModel(folder)
            self._embed(_TRIAL)
        except Exception as error:
            raise ConfigError(f"can't load the embedding model {self.model}: {error}") from error

    def embed_query(self, text: str) -> list[float]:
        """All zeros for a text that the model can't read: to it, all such texts are the same."""
        vector = self._embed(self._query_prefix + text)
        return vector if self._model.can_read(text) else [0.0] * len(vector)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self._embed(self._passage_prefix + text) for text in texts]

    def _embed(self, text: str) -> list[float]:
        output = self._model.run(text)
        vector = self._pool(output) if output.ndim == 2 else output
        values: list[float] = (vector / (vector @ vector) ** 0.5).tolist()
        return values


def _pooling(path: Path) -> Callable[[Any], Any]:
    config = json.loads(path.read_bytes()) if path.exists() else {}
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged or "mean"
    match [modes] if isinstance(modes, str) else modes:
        case [mode] if mode in _POOLINGS:
            return _POOLINGS[mode]
    raise ValueError(f"it is pooled by {modes}, and toolkeep pools by one of {[*_POOLINGS]}")


class LocalReranker:
    """A cross-encoder on the CPU. The model is fetched and loaded here.

    Args:
        model: A name on the Hugging Face hub, or a folder, with `tokenizer.json` and an ONNX file.
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        require_extra("LocalReranker")
        self.model = os.fspath(model)
        try:
            self._model = OnnxModel(model_folder(self.model))
            if self._model.run((_TRIAL, _TRIAL)).size != 1:
                raise ValueError("it gives more than one score for a pair; name a cross-encoder")
        except Exception as error:
            raise ConfigError(f"can't load the reranking model {self.model}: {error}") from error

    def score(self, text_pairs: Iterable[tuple[str, str]]) -> list[float]:
        """For each pair of a query and a passage, how well they match. Higher is better."""
        return [self._model.run((query, passage)).item() for query, passage in text_pairs]
