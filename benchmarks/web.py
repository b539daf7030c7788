"""Saved pages beside markdownify, and hostile servers beside a plain httpx client. All loopback."""

import gzip
import os
import re
import statistics
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from selectolax.lexbor import LexborHTMLParser

from toolkeep import CallContext, workspace_tools
from toolkeep._web.converter import to_markdown

from .measure import added_megabytes, medians, row, table

OK = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n"
DEADLINE = 3


def text_of(html):
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style"])
    return " ".join(page.text(separator=" ").split())


def recall(article, text):
    """The share of the article's words that the text has, counting repeats but not URLs."""
    text = re.sub(r"\]\(https?://[^\s)]*", "]", text)
    wanted, found = (Counter(re.findall(r"[^\W_]+", t.lower())) for t in (text_of(article), text))
    return (wanted & found).total() / wanted.total()


@contextmanager
def serving(pieces):
    """The URL of a server that answers with what `pieces()` yields."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            for piece in pieces():
                self.wfile.write(piece)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/page"
        server.shutdown()


def fetcher(max_bytes=128 * 1024, timeout=30):
    web = {"allow_private": ["127.0.0.1"], "timeout": timeout}
    config = {"tools": {"max_output_bytes": max_bytes, "web": web}}
    tools = workspace_tools(Path(__file__).parent, preset="read-only", config=config)

    def fetch(url, user="user"):
        return tools.execute("web_fetch", {"url": url}, context=CallContext(user=user)).text

    return fetch


def saved_pages(folders):
    from markdownify import markdownify

    fetch, client, rows = fetcher(1 << 23), httpx.Client(trust_env=False), []
    table(
        *(
            "Page",
            "Words kept, %",
            "Size, %",
            "The article's bare text, %",
            "markdownify's size, %",
        ),
        *("web_fetch, ms", "× httpx and markdownify", "Conversion alone, × markdownify"),
    )
    for folder in folders:
        source, article = (folder / "source.html").read_bytes(), folder / "expected.html"
        html = source.decode(errors="replace")
        with serving(lambda source=source: [OK + b"\r\n" + source]) as url:
            text = fetch(url)
            ms = medians(
                5,
                ours=partial(fetch, url),
                peer=lambda url=url: markdownify(client.get(url).text),
                convert=partial(to_markdown, html, url),
                peer_convert=partial(markdownify, html),
            )
        outputs = (text, text_of(article.read_text()), markdownify(html))
        sizes = [100 * len(output.encode()) / len(source) for output in outputs]
        times = [ms["ours"], ms["ours"] / ms["peer"], ms["convert"] / ms["peer_convert"]]
        rows.append([100 * recall(article.read_text(), text), *sizes, *times])
        row(folder.name, *rows[-1])
    kept, *others = zip(*rows, strict=True)
    row("Mean of words, median of the rest", statistics.mean(kept), *map(statistics.median, others))


def many_at_once(folder, count=50):
    source, fetch = (folder / "source.html").read_bytes(), fetcher()
    table(f"{count} fetches at once", "Came as Markdown", "Seconds", "× one after another")
    with serving(lambda: [OK + b"\r\n" + source]) as url, ThreadPoolExecutor(count) as pool:
        one = medians(3, ours=partial(fetch, url))["ours"] / 1000
        started = time.perf_counter()
        texts = list(pool.map(fetch, [url] * count, map(str, range(count))))
        seconds = time.perf_counter() - started
    converted = sum(text.startswith("status: 200") and "bare text]" not in text for text in texts)
    row(folder.name, converted, seconds, seconds / (count * one))


def hostile_servers():
    def forever(start, piece, pause=0):
        yield start
        while True:
            yield piece
            time.sleep(pause)

    packer = zlib.compressobj(wbits=31)
    bomb = b"".join(packer.compress(b"a" * 10**6) for _ in range(200)) + packer.flush()
    loop = b"HTTP/1.0 302 Found\r\nLocation: /page\r\n\r\n"
    once, twice = b"Content-Encoding: gzip\r\n\r\n", b"Content-Encoding: gzip, gzip\r\n\r\n"
    cases = {  # and whether a plain client would ever come back
        "A tiny page, for scale": (lambda: [OK + b"\r\n<p>text"], True),
        "An endless body": (lambda: forever(OK + b"\r\n", b"word " * 10_000), False),
        "Dripped headers": (lambda: forever(OK + b"X: ", b"x", 0.1), False),
        "A redirect loop": (lambda: [loop], True),
        "200 MB, gzipped": (lambda: [OK + once + bomb], True),
        "200 MB, gzipped twice": (lambda: [OK + twice + gzip.compress(bomb)], True),
        "Nested 10,000 deep": (lambda: [OK + b"\r\n" + b"<div>" * 10_000 + b"text"], True),
    }
    fetch = fetcher(timeout=DEADLINE)
    table("Server", f"Seconds, of {DEADLINE}", "MB added", "× plain httpx", "Converter's peak, MB")
    with serving(lambda: [OK + b"\r\n<p>text"]) as tame:
        ours = f"from benchmarks.web import fetcher; get = fetcher(timeout={DEADLINE})"
        peer = "import httpx; get = httpx.Client(trust_env=False).get"
        for name, (pieces, ends) in cases.items():
            with serving(pieces) as url:
                started, peaks = time.perf_counter(), [0]
                worker = threading.Thread(target=fetch, args=[url])
                worker.start()
                while worker.is_alive():
                    peaks.append(childrens_megabytes())
                    worker.join(0.002)
                seconds = time.perf_counter() - started
                added = added_megabytes(f"{ours}; get({tame!r})", f"get({url!r})")
                plain = ends and added_megabytes(f"{peer}; get({tame!r})", f"get({url!r})")
            ratio = added / plain if plain > 1 else "both small" if ends else "httpx never ends"
            row(name, seconds, added, ratio, max(peaks) or "not run")


def childrens_megabytes():
    """getrusage would count the pages that a child shared with this process before its exec."""
    try:
        lists = Path("/proc/self/task").glob("*/children")
        children = [Path("/proc", pid) for each in lists for pid in each.read_text().split()]
        ours = [each for each in children if "capped_main.py" in (each / "cmdline").read_text()]
        texts = "".join((each / "status").read_text() for each in ours)
    except OSError:  # it has just ended
        return 0
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", texts))) / 1024


def main():
    default = Path(__file__).parents[2] / "shared" / "data"
    if folders := sorted(Path(os.environ.get("TOOLKEEP_DATA", default)).glob("pages/*")):
        saved_pages(folders)
        many_at_once(max(folders, key=lambda folder: (folder / "source.html").stat().st_size))
    else:
        print("Pages skipped: set TOOLKEEP_DATA to a folder that holds pages/.")
    hostile_servers()
