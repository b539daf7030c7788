"""An embedder whose behaviour a test can set, and a look into a store's tables."""

import hashlib
import re
import threading

SYNONYMS = {"automobile": "car", "vehicle": "car", "puppy": "dog", "physician": "doctor"}


class Words:
    """A text's vector is the sum of one fixed random vector to each word, synonyms alike."""

    def __init__(self, model="words", size=256, seed="", shift=0):
        self.model, self.size, self.seed, self.shift = model, size, seed, shift
        self.queries, self.passages = [], []
        self.fault = lambda text: None  # may raise, or give a vector in place of the right one
        self.awake = threading.Event()
        self.awake.set()

    def embed_query(self, text):
        self.queries.append(text)
        return self.vector(text)

    def embed_documents(self, texts):
        self.passages += texts
        return [*map(self.vector, texts)]

    def vector(self, text):
        self.awake.wait()
        if (wrong := self.fault(text)) is not None:
            return wrong
        words = [SYNONYMS.get(w, w) for w in re.findall(r"\w{3,}", text.lower()) if w != "the"] or [
            text
        ]
        rows = [hashlib.shake_128((self.seed + w).encode()).digest(self.size) for w in words]
        scale = 74 * len(words) ** 0.5
        return [
            (sum(column) - 127.5 * len(words)) / scale + self.shift
            for column in zip(*rows, strict=True)
        ]


def down(text):
    raise ConnectionError("refused, with the key sk-secret")


def texts(memories):
    return [memory.text for memory in memories]


def sql(store, statement):
    with store._database.writing("") as db:
        return db.run(statement)
