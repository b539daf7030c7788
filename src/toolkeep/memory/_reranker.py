"""Any cross-encoder, behind checks: what comes out is one finite number for each passage."""

import math
from collections.abc import Sequence

from .._core.errors import ConfigError
from ._model_calls import ModelError, run_model

RERANK_CANDIDATES = 20  # the best so many are read again, or `top_k` if that is more
RERANK_TIMEOUT = 4.0


class Reranker:
    def __init__(self, given: object) -> None:
        method = getattr(given, "score", None) or getattr(given, "predict", None)
        if not callable(method) or isinstance(given, type):
            raise ConfigError(
                "the reranker must be a LocalReranker(model), a LangChain BaseCrossEncoder or a "
                f"sentence-transformers CrossEncoder, not a {type(given).__name__}"
            )
        self._score = method

    def scores(self, query: str, passages: Sequence[str], deadline: float) -> list[float]:
        def work() -> list[float]:
            scores = [*map(float, self._score([(query, passage) for passage in passages]))]
            if len(scores) != len(passages) or not all(map(math.isfinite, scores)):
                raise ModelError("the reranker did not give one finite number for each passage")
            return scores

        return run_model("reranker", work, deadline)
