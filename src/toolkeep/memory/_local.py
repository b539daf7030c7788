"""An embedder and a reranker that run a small ONNX model in this process."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._core.errors import ConfigError
from ._model_files import model_folder
from ._onnx import OnnxModel, require_extra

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
