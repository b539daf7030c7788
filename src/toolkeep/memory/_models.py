"""Any framework's embedder or cross-encoder, behind checks of what comes out.

An embedder gives finite vectors of unit length, and a reranker one finite number for each passage.
A model can't be interrupted, so it is waited for no longer than a call has.
"""

import math
import operator
import statistics
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .._core.errors import ConfigError
from .._core.threads import in_thread
from ._database import Vector

T = TypeVar("T")

# No query here has to do with any passage, so their cosines show what chance looks like to a
# model: about 0.05 to one, 0.75 to another. The first passage is also the model's fingerprint.
_PASSAGES = [
    "The train leaves the station at noon.",
    "Add two eggs and stir until the batter is smooth.",
    "The function returns an error if the file is missing.",
    "Interest rates rose again last quarter.",
    "My sister broke her ankle while skiing.",
    "The user prefers short answers.",
    "Whales migrate thousands of miles each year.",
    "The court dismissed the appeal.",
    "He plays the violin in a small orchestra.",
    "The roof needs repair before winter.",
    "Rome was founded on seven hills.",
    "Our team meeting was moved to Thursday.",
]
_QUERIES = [
    "Who won the football match?",
    "How do volcanoes form?",
    "favourite colour",
    "What is the password policy?",
    "When is her birthday?",
    "cheap hotel deals",
    "Why did the printer stop?",
    "garden",
]

RERANK_CANDIDATES = 20  # the best so many are read again, or `top_k` if that is more
RERANK_TIMEOUT = 4.0


class ModelError(RuntimeError):
    """Its text is fit for an agent to read. The model's own, which may hold a key, is not."""


def run_model(name: str, work: Callable[[], T], deadline: float) -> T:
    """`deadline` is a `time.monotonic()`, and may be infinite. Work that misses it runs on."""
    try:
        if deadline == math.inf:
            return work()
        if (seconds := deadline - time.monotonic()) > 0:
            future = in_thread(work, f"toolkeep-{name}")
            if wait([future], seconds).done:
                return future.result()
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"the {name} failed with {type(error).__name__}") from error
    raise ModelError(f"the {name} took too long")


class Signature(NamedTuple):
    """What a store records of the embedder that made its vectors."""

    name: str
    fingerprint: bytes
    chance: float
    spread: float

    def agrees(self, other: "Signature") -> bool:
        """Whether the two make the same vectors. Names alone can't tell."""
        ours, theirs = array("f", self.fingerprint), array("f", other.fingerprint)
        # One model varies a little from machine to machine; under another name it may be a cousin.
        slack = 0.25 if self.name == other.name else 0.01
        return len(ours) == len(theirs) and math.dist(ours, theirs) < slack


def dot(first: Sequence[float], second: Sequence[float]) -> float:
    return float(sum(map(operator.mul, first, second)))


def unit(values: Sequence[float]) -> Vector:
    """Zeros fill it up to a multiple of 8, which a bit index needs. A zero vector stays one."""
    norm = math.hypot(*values)
    if not len(values) or not math.isfinite(norm):
        raise ModelError("the embedder gave a vector that is empty or not finite")
    if norm and abs(norm - 1) > 1e-6:
        values = [value / norm for value in values]
    return array("f", [*values, *[0] * (-len(values) % 8)])


class Embedder:
    """Each `deadline` is a `time.monotonic()`, and may be infinite."""

    def __init__(self, given: Any) -> None:
        for query, passages in (
            ("embed_query", "embed_documents"),
            ("get_query_embedding", "get_text_embedding_batch"),
        ):
            if hasattr(given, query) and hasattr(given, passages) and not isinstance(given, type):
                break
        else:
            raise ConfigError(
                "the embedder must be a LocalEmbedder(), a LangChain Embeddings or a LlamaIndex "
                f"BaseEmbedding, not a {type(given).__name__}"
            )
        self._query, self._passages = getattr(given, query), getattr(given, passages)
        models = (getattr(given, key, None) for key in ("model", "model_name", "model_id"))
        model = next((model for model in models if isinstance(model, str)), "")
        self.name = f"{type(given).__name__}({model})"
        self._fingerprint: Vector | None = None
        self._signature: Signature | None = None

    def query(self, text: str, deadline: float) -> Vector | None:
        return _within(deadline, lambda: self._if_usable(unit(self._query(text))))

    def passages(self, texts: list[str], deadline: float) -> list[Vector | None]:
        """None stands for a text that the embedder fails on, though it works on others."""
        return _within(deadline, partial(self._each, texts)) if texts else []

    def signature(self, deadline: float) -> Signature:
        return self._signature or _within(deadline, self._measure)

    def fingerprint(self, deadline: float = math.inf) -> Vector:
        # Zeros may have been a passing fault.
        if self._fingerprint is None or not any(self._fingerprint):
            self._fingerprint = _within(deadline, self._probe)
        return self._fingerprint

    def matches(self, recorded: Signature, deadline: float = math.inf) -> bool:
        return recorded.agrees(Signature(self.name, self.fingerprint(deadline).tobytes(), 0, 0))

    def _probe(self) -> Vector:
        return unit(self._passages(_PASSAGES[:1])[0])

    def _if_usable(self, vector: Vector) -> Vector | None:
        return vector if any(vector) and len(vector) == len(self.fingerprint()) else None

    def _each(self, texts: list[str]) -> list[Vector | None]:
        try:
            pairs = zip(texts, self._passages(texts), strict=True)
            return [self._if_usable(unit(values)) for _, values in pairs]
        except Exception:
            self._probe()  # raises if the fault is the embedder's, and not one text's
        half = len(texts) // 2
        return self._each(texts[:half]) + self._each(texts[half:]) if half else [None]

    def _measure(self) -> Signature:
        passages = [*map(unit, self._passages(list(_PASSAGES)))]
        queries = [unit(self._query(query)) for query in _QUERIES]
        cosines = [dot(query, passage) for query in queries for passage in passages]
        chance, spread = statistics.fmean(cosines), statistics.pstdev(cosines)
        self._signature = Signature(self.name, self.fingerprint().tobytes(), chance, spread)
        return self._signature


def _within(deadline: float, work: Callable[[], T]) -> T:
    return run_model("embedder", work, deadline)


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
