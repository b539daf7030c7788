"""A server's process: `python -m benchmarks.soak.worker FOLDER NAME LEVEL SECONDS PARTS`."""

import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolkeep import workspace_tools

from ..levels import at_level
from ..measure import held_at_rest
from .conversation import Conversation
from .site import Site

CONVERSATIONS = 4  # in each workspace
HISTORY_BYTES = 200 << 20  # so that it fills up, and the oldest steps are dropped


def talk(conversation, end):
    try:
        conversation.recover()
        while time.monotonic() < end:
            conversation.play_round()
    except Exception:
        conversation.site.fault("failed", traceback.format_exc())


def serve(site, name, seconds, parts):
    config = {"tools": {"undo": {"max_bytes": HISTORY_BYTES}}}
    with workspace_tools(lambda context: context.workspace, config=config) as tools:
        conversations = [
            Conversation(site, tools, root, f"{name}-{root.name}-{number}")
            for root in site.workspaces
            for number in range(CONVERSATIONS)
        ]
        for part in range(parts):
            end = time.monotonic() + seconds
            with ThreadPoolExecutor(len(conversations)) as pool:
                pool.map(talk, conversations, [end] * len(conversations))
            counts = sum((each.counts for each in conversations), Counter())
            site.log("part", worker=name, part=part, counts=counts, held=held_at_rest())


if __name__ == "__main__":
    folder, name, level, seconds, parts = sys.argv[1:]
    with at_level(level):
        serve(Site(Path(folder)), name, float(seconds), int(parts))
