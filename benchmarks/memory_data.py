"""LoCoMo's conversations as memories and questions, and larger stores made from them."""

import json
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy


@dataclass
class Conversation:
    """Lists of (text, the ids of the turns that it stands for, or asks about)."""

    turns: list
    observations: list
    questions: list
    times: dict  # by text: when it was said, if the file tells


def load(path):
    """From a folder with a file to each conversation, or from the published locomo10.json."""
    conversations = []
    for file in sorted(Path(path).glob("*.json")) if Path(path).is_dir() else [Path(path)]:
        content = json.loads(file.read_text())
        conversations += map(_conversation, content if isinstance(content, list) else [content])
    return conversations


def _conversation(entry):
    def ids(evidence):
        return {f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", str(evidence))}

    dialogue, times = entry.get("conversation", entry), {}

    def in_order(table, pattern, read):
        numbered = {int(m[1]): table[key] for key in table if (m := re.fullmatch(pattern, key))}
        items = []
        for number in sorted(numbered):
            session = read(numbered[number])
            items += session
            if when := dialogue.get(f"session_{number}_date_time"):
                time = datetime.strptime(when, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
                times.update((text, time) for text, _ in session)
        return items

    def read_turns(session):
        return [
            (f"{t['speaker']}: {t['text']} {t.get('blip_caption', '')}".strip(), ids(t["dia_id"]))
            for t in session
        ]

    def read_facts(session):
        return [(text, ids(evidence)) for facts in session.values() for text, *evidence in facts]

    turns = in_order(dialogue, r"session_(\d+)", read_turns)
    observations = in_order(
        entry.get("observation", entry), r"session_(\d+)_observation", read_facts
    )
    questions = [(q["question"], ids(q["evidence"])) for q in entry["qa"] if q["category"] <= 4]
    return Conversation(turns, observations, [pair for pair in questions if pair[1]], times)


class Cached:
    """Embeds each text once, so that every store meets the same vectors at the same small cost."""

    def __init__(self, embedder):
        self.embedder, self.model, self.vectors = embedder, embedder.model, {}

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]

    def embed_query(self, text):
        if text not in self.vectors:
            self.vectors[text] = numpy.array(self.embedder.embed_query(text), "float32")
        return self.vectors[text].tolist()


def blends(conversations, embedder, count):
    """Distinct texts, each of the halves of two turns, and with the mean of their vectors."""
    turns = [text for conversation in conversations for text, _ in conversation.turns]
    embedder.embed_documents(turns)
    choice, texts = random.Random(0).choice, {}
    while len(texts) < count:
        first, second = choice(turns), choice(turns)
        start, end = first.split(), second.split()
        text = " ".join(start[: len(start) // 2] + end[len(end) // 2 :])
        if text not in embedder.vectors or text in texts:
            vector = embedder.vectors[first] + embedder.vectors[second]
            texts.setdefault(text, vector / numpy.linalg.norm(vector))
    embedder.vectors |= texts
    return [*texts]
