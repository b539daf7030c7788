"""No server can hold a call past its deadline, or fill the memory."""

import gzip
import os
import random
import threading
import time
import tracemalloc
import zlib

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkeep import CallContext
from toolkeep._runtime.drivers import run_sync
from toolkeep._web.reply import read_body

MIB = 1 << 20


def forever(start, piece, pause=0.0):
    def answer(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(piece)
            time.sleep(pause)

    return answer


@pytest.fixture(scope="module")
def bomb():
    packer = zlib.compressobj(1, wbits=31)
    return b"".join(packer.compress(b"a" * MIB) for _ in range(200)) + packer.flush()


@pytest.mark.parametrize("layers", [0, 1, 2, 3])
def test_an_endless_or_swelling_body_is_cut_and_marked(fetch, site, bomb, layers):
    for _ in range(layers - 1):
        bomb = gzip.compress(bomb)
    url = site.page(bomb, content_encoding=", ".join(["gzip"] * layers))
    if not layers:
        url = site.page(forever(b"HTTP/1.0 200 OK\r\n\r\n", b"a" * 65536))
    fetch(site.url())  # the imports are not the page's doing
    tracemalloc.start()
    text = fetch(url, offset=MIB - 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("status: 200\n\naaa\n[the body is over") and "max_response_bytes" in text
    assert peak < 20 * MIB


def test_an_inner_layer_that_gives_nothing_is_bounded_too(fetch, site):
    nothing = gzip.compress(gzip.compress(b"", mtime=0) * 500_000)
    assert "max_response_bytes" in fetch(site.page(nothing, content_encoding="gzip, gzip"))


@pytest.mark.parametrize(
    "answer",
    [
        forever(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.02),
        forever(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.02),
        forever(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 1000),
        forever(
            b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n", gzip.compress(b"", mtime=0) * 3000
        ),
        lambda request: time.sleep(0.1) or request.reply(status=302, location=request.path),
    ],
    ids=["headers", "body", "continues", "empty gzip", "slow redirects"],
)
def test_the_deadline_covers_the_whole_call(fetch, web, site, answer):
    hung_up = threading.Event()

    def until_hung_up(request):
        try:
            answer(request)
        finally:
            hung_up.set()

    assert "timed out" in fetch(site.page(until_hung_up), web(timeout=0.4))
    assert not site.seen or hung_up.wait(30)  # a busy machine may not even have connected
    assert fetch(site.url(), web()) == "status: 200\n\nhello"


def test_endless_headers_are_an_error(fetch, site):
    assert "no valid answer" in fetch(site.page(forever(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 999)))


@pytest.mark.parametrize("proxied", [False, True])
def test_a_stuck_resolver_holds_up_neither_this_call_nor_the_next(fetch, web, net, proxied):
    over, threads = threading.Event(), []
    net.names["stuck.test"] = lambda: threads.append(threading.current_thread()) or over.wait(60)
    tools = web(timeout=0.6, proxy="http://stuck.test:1" if proxied else None)
    try:
        for _ in range(2):
            assert "timed out" in fetch(
                "http://a.test/" if proxied else "http://stuck.test/", tools
            )
        assert [thread.daemon for thread in threads] == [True, True]  # nor the program's exit
    finally:
        over.set()


def test_cancelling_hangs_up(fetch, site):
    context, hung_up = CallContext(), threading.Event()

    def answer(request):
        context.cancellation.set()
        request.rfile.read(1)
        hung_up.set()

    text = fetch(site.page(answer), context=context, method="POST")
    assert "cancelled" in text and "may have" in text and hung_up.wait(10)


def test_nothing_is_held_between_calls(fetch, web, site):
    def held():
        names = [thread.name for thread in threading.enumerate()]
        return len(os.listdir("/dev/fd")) + names.count("toolkeep-web")

    tools, hasty = web(max_bytes=200), web(timeout=0.3)
    for each in (tools, hasty):
        each.execute("list_files")  # from its first call, a registry watches its workspace
    before = held()
    assert "offset=" in fetch(site.page("<p>word " * 200, kind="text/html"), tools)
    assert "timed out" in fetch(site.page(forever(b"HTTP/1.1 200 OK\r\nX", b"x", 0.02)), hasty)
    deadline = time.monotonic() + 10
    while held() > before and time.monotonic() < deadline:  # the server's ends close a bit later
        time.sleep(0.02)
    assert held() <= before


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"the start", {"content_length": 99}),
        (b"9\r\nthe start\r\n", {"content_length": None, "transfer_encoding": "chunked"}),
        (gzip.compress(b"the start", mtime=0)[:-8], {"content_encoding": "gzip"}),
    ],
)
def test_a_body_that_breaks_off_is_marked(fetch, site, body, headers):
    assert fetch(site.page(body, **headers)).startswith(
        "status: 200\n\nthe start\n[the body is incomplete"
    )


def test_codings_that_cannot_be_read_are_named(fetch, site):
    assert "packed as br" in fetch(site.page(b"\x1b\x00", content_encoding="br"))
    assert "packed as gzip, gzip" in fetch(site.page(b"x", content_encoding="gzip," * 50))
    assert "damaged" in fetch(site.page(b"not gzip at all", content_encoding="gzip"))
    assert fetch(site.page("x", content_encoding="none")) == "status: 200\n\nx"


PACKERS = [
    ("gzip", gzip.compress),
    ("X-GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]) + b"\0\0\0"),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("identity", bytes),
]


@given(
    st.lists(st.sampled_from(PACKERS), max_size=3),
    st.integers(0, 20_000),
    st.sampled_from([1, 7, 4096, 65536]),
    st.sampled_from([-5000, -1, 0, 1]),
)
def test_a_body_is_the_same_however_it_is_packed_and_split(packers, size, step, slack):
    size = min(size, 300 * step)
    data = packed = bytes(random.Random(size).choices(b"abc", k=size))
    for _, pack in packers:
        packed = pack(packed)

    class Stream(httpx.AsyncByteStream):
        async def __aiter__(self):
            for start in range(0, len(packed), step):
                yield packed[start : start + step]

    headers, most = {"content-encoding": ", ".join(n for n, _ in packers)}, max(1, size + slack)
    response = httpx.Response(200, headers=headers, stream=Stream())
    content, flaw = run_sync(read_body(response, "/", most, 0))
    assert (content, bool(flaw)) == (data[:most], size > most)
