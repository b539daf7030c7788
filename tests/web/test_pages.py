"""From a response to text: types, charsets, Markdown, and reading on."""

import codecs
import contextlib
import gzip
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.document_samples import plain_pdf, text_page
from benchmarks.web import recall
from toolkeep import CallContext
from toolkeep._documents import capped
from toolkeep._files.encoding import Binary
from toolkeep._tools.web_fetch import _part
from toolkeep._web import pages
from toolkeep._web.client import refresh_target
from toolkeep._web.converter import bare_text, to_markdown
from toolkeep._web.pages import Page, PageCache
from toolkeep._web.reply import Reply

HTML = "text/html"


def reply(content, kind=HTML, flaw="", **headers):
    headers = httpx.Headers({"content-type": kind, **headers})
    return Reply("GET", httpx.URL("http://a.test/p/q"), 200, headers, content, flaw)


@pytest.mark.parametrize(
    "kind",
    ["text/plain", "text/csv", "Application/JSON", "application/ld+json", "image/svg+xml", None],
)
def test_text_comes_as_it_is(fetch, site, kind):
    text = '{"a":  "<b>é</b>"}\r\n'
    assert fetch(site.page(text, kind=kind)) == f"status: 200\n\n{text}"


@pytest.mark.parametrize("kind", ["image/png", "application/pdf", "application/octet-stream"])
def test_other_types_are_refused_by_name(fetch, site, kind):
    assert re.match(f"error: status 200.*{kind}", fetch(site.page("x", kind=kind), raw=True))
    for status, method in [(404, "GET"), (200, "POST")]:  # there, the status is the news
        text = fetch(site.page("x", status, kind), method=method)
        assert text.startswith(f"status: {status}\n\n[") and kind in text


@pytest.mark.parametrize("kind", [None, "text/plain", "text/plain; charset=utf-8"])
def test_binary_data_is_not_taken_for_text(fetch, site, kind):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x02\0\0\0"
    assert "binary data" in fetch(site.page(png, kind=kind))


def test_the_headers_that_say_what_to_do_next_are_shown(fetch, site):
    assert fetch(site.page("", 201, location="/new")) == "status: 201\n\n[location: /new]"
    assert fetch(site.page("", 429, retry_after=7)) == "status: 429\n\n[retry-after: 7]"


@pytest.mark.parametrize(
    ("label", "head", "codec", "text"),
    [
        ("koi8-r", "<meta charset=utf-8>", "koi8-r", "да"),
        ('"ISO-8859-1"', "", "cp1252", "“€”"),
        ("utf-16", "", "utf-16-le", "да"),
        ("koi8-r", "\ufeff", "utf-8", "да"),
        ("utf-8", "\ufeff", "utf-16-be", "да"),
        ("", "\ufeff", "utf-16-le", "да"),
        ("nonsense", "<META CharSet='koi8-r'/>", "koi8-r", "да"),
        ("utf-7", "", "utf-8", "+AGE-"),
        ("zlib", "", "utf-8", "да"),
        ("", '<meta content="text/html; charset=sjis" http-equiv=Content-Type>', "cp932", "①日本"),
        ("", "<meta charset=gb2312>", "gb18030", "镕😀"),
        ("", "<meta charset=euc-kr>", "cp949", "똠"),
        ("", "<meta charset=utf-16>", "utf-8", "да"),
        ("", "<!-- <meta charset=big5> --><meta charset=koi8-r>", "koi8-r", "да"),
        ("", "<script>'<meta charset=big5>'</script><meta charset=koi8-r>", "koi8-r", "да"),
        ("", '<meta name=a content="a charset=big5"><meta charset=koi8-r>', "koi8-r", "да"),
        ("", f"<title>{'x' * 2000}</title><meta charset=koi8-r>", "koi8-r", "да"),
        ("", '<?xml version="1.0" encoding="koi8-r"?>', "koi8-r", "да"),
        ("", "", "utf-8", "да"),
    ],
)
def test_the_charset_follows_the_bom_the_header_and_the_page(fetch, site, label, head, codec, text):
    kind = f"{HTML}; charset={label}" if label else HTML
    url = site.page(f"{head}<p>{text}".encode(codec), kind=kind)
    assert fetch(url, raw=True) == f"status: 200\n\n{head.lstrip(chr(0xFEFF))}<p>{text}"


def test_a_guessed_charset_is_named(fetch, site):
    text = fetch(site.page("Le café est très chaud".encode("cp1252")))
    assert re.fullmatch(
        r"status: 200\n\nLe café est très chaud\n\[encoding: .* \(a guess\)\]", text
    )


def test_a_cut_leaves_no_half_character(fetch, web, site):
    assert "\n\néé\n[" in fetch(site.page("ééé"), web(max_response_bytes=5))


@example([b"\x1b$" + b"\xff" * 9], "charset=iso-2022-jp", False)
@given(
    st.lists(
        st.sampled_from(
            [codecs.BOM_UTF16_LE, b"<meta ", b"charset=", b"utf-16", b"iso-2022-jp", b"\x1b$", b">"]
        )
        | st.binary(max_size=4)
    ),
    st.sampled_from(["", "charset=iso-2022-jp", "charset=hz-gb-2312", "charset=x-user-defined"]),
    st.booleans(),
)
def test_any_bytes_decode(pieces, kind, whole):
    with contextlib.suppress(Binary):
        text, _ = reply(b"".join(pieces), f"{HTML}; {kind}", "" if whole else "cut").decode()
        assert text.encode().decode() == text


@pytest.mark.parametrize("start", ['<meta http-equiv=content-type content="charset=', "<!--", "<p"])
@pytest.mark.parametrize("filler", [" ", '"', "<script", "<a "])
def test_no_pattern_is_slow_on_a_page_made_for_it(start, filler):
    page, started = start + filler * 60_000 + '">', time.thread_time()
    assert reply(page.encode()).decode()[0] == page and not refresh_target(reply(page.encode()))
    assert len(bare_text(page)) <= len(page)
    assert time.thread_time() - started < 2  # milliseconds, unless a pattern is quadratic


def test_html_becomes_markdown_with_links_from_the_final_url(fetch, site):
    html = """<!doctype html><meta charset=koi8-r><style>p{}</style><script>hidden()</script>
        <h1>да</h1><p><a href="next" title="tip">Next</a><img src=i.png>
        <pre><code class="language-py">if a &lt; b:\n    go()</code></pre>
        <table><tr><th>k<th>v<tr><td>a<td>1</table>""".encode("koi8-r")
    site.pages["/docs/page"] = lambda request: request.reply(html, 404, None)
    assert fetch(site.page(status=302, location="/docs/page")) == (
        f"status: 404\n\n# да\n\n[Next]({site.url('/docs/next')})[image]\n\n"
        "```py\nif a < b:\n    go()\n```\n\n| k | v |\n| --- | --- |\n| a | 1 |\n"
        f"[final URL: {site.url('/docs/page')}]"
    )


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<form><p>text</form>", "text"),
        ("<div hidden><p>text</div>", "[hidden: text]"),
        ("<div style='display:none' aria-hidden=true>text</div>", "[hidden: text]"),
        ("<body><noscript><iframe src=t></iframe><p>text</noscript>", "text"),
        ("<nav><a href=a>Home</a></nav><p>text<footer><a href=b>Legal</a></footer>", "text"),
        (
            "<nav><a href=#>Up</a><p>a menu that was never closed",
            "Up\n\na menu that was never closed",
        ),
        ("<p>text<script>cut(", "text"),
        ("<title>Name</title><p>text", "# Name\n\ntext"),
        ("<base href=/b/><a href=c>x</a>", "[x](http://a.test/b/c)"),
        ("<a href=#top>a</a> <a href=javascript:x()>b</a><a href=c><img src=d></a>", "a b[image]"),
        ("<a href=/get><img alt=Download src=d></a>", "[Download](http://a.test/get)"),
        ("<pre><b>def</b> <a href=f>f</a>():<br>  x</pre>", "```\ndef f():\n  x\n```"),
        ("<table><tr><td>1<td><pre>a\n b</pre></table>", "1\n\n```\na\n b\n```"),
        ("<nav><a href=/a>Only</a></nav>", "[Only](http://a.test/a)"),
        ("<math>a <mi>b</mi><!-- c --></math>", "$a b$"),
        ("10<sup>2</sup>", "10^2^"),
        ("<math><mfrac><mi>a</mi><mi>b</mi></mfrac><msqrt><mi>x</mi></msqrt>", "$(a)/(b) √(x)$"),
        ("<math><mi>x</mi><annotation encoding=application/x-tex>\\chi</annotation>", "$\\chi$"),
    ],
)
def test_what_markdown_keeps(html, expected):
    assert to_markdown(html, "http://a.test/p/q").markdown == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<td><img src=a alt="supported"><td><i title=no></i>', "| supported | no |"),
        ("<td><svg><title>yes</title></svg><td><svg aria-label=no></svg>5", "| yes | no 5 |"),
        (
            '<td><span style="display: none">007</span>7<td><ol start=3><li>a</ol>',
            "| [hidden: 007]7 | (3) a |",
        ),
        ("<td rowspan=2>10<sup>6</sup><td>1<tr><td>2", "| 10^6^ (merged) | 2 |"),
        ("<td><h2>Basic</h2><td><h2>Pro</h2>", "| x | y |"),
        ("<td rowspan=2>North<td>1<tr><td>2", "| North (merged) | 2 |"),
        ("<th colspan=2>Site<th>N<tr><td>a<td>b<td>c", "| Site | Site (merged) | N |"),
        ("<td>a<td>b<tr hidden><td>c<td>d", "| [hidden row] c | d |"),
    ],
)
def test_a_table_has_what_a_browser_draws(html, expected):
    page = f"<table><tr>{html}<tr><td>x<td>y</table>"
    assert expected in to_markdown(page, "http://a.test/").markdown.splitlines()


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<ol type=a start=3><li><p>x</p></ol>", "- (c) x"),
        ('<span style="text-decoration: line-through">$99</span> $49', "~~$99~~ $49"),
        ("<p><input type=checkbox checked>gift<input type=checkbox>wrap", "[x] gift [ ] wrap"),
        ("<ol><li hidden>x<li>y</ol>", "- [hidden: x]\n- (1) y"),
        ("<ol reversed><li>x<li>y</ol>", "- (2) x\n- (1) y"),
        ("<ol><li value=9>x<li>y</ol>", "- (9) x\n- (10) y"),
        ('<img alt="A map"><img alt=""><img width=1><img alt=😀><img>', "[image: A map]😀[image]"),
        ("Size<select><option>S<option selected>M</select><input type=hidden value=x>", "Size [M]"),
    ],
)
def test_labels_images_and_form_values_are_in_the_text(html, expected):
    assert to_markdown(html, "http://a.test/").markdown == expected


def test_a_page_with_no_text_says_so(fetch, site):
    assert "JavaScript" in fetch(site.page("<div id=app></div><script>go()</script>", kind=HTML))


@pytest.mark.parametrize(
    ("html", "why"),
    [
        ("<title>App</title><script src=a.js></script><noscript>Turn scripts on", "JavaScript"),
        ("<p>Redirecting you now<script>window.location.replace('/next')</script>", "JavaScript"),
        ("<frameset><frame src=menu><frame src=/main>", "http://a.test/p/menu, http://a.test/main"),
        ("<h1>Viewer</h1><iframe src=/doc></iframe>", "frames: http://a.test/doc"),
        ("<img src=poster.png>", "pictures"),
        ("<form><input name=q></form>", "raw=true"),
    ],
)
def test_a_page_with_next_to_nothing_says_why(html, why):
    assert why in to_markdown(html, "http://a.test/p/q").note
    assert to_markdown("<p>" + "word " * 60 + html, "http://a.test/").note is None


@pytest.mark.parametrize(
    ("html", "target"),
    [
        ("<meta http-equiv=refresh content='0; url=next'>Moved", "http://a.test/p/next"),
        ("<META HTTP-EQUIV=Refresh CONTENT=\"5;URL='/a?b&amp;c'\">", "http://a.test/a?b&c"),
        ("<base href=/b/><noscript><meta content=0,x http-equiv=refresh>", "http://a.test/b/x"),
        ("<meta http-equiv=refresh content=5>", None),
        ("<meta http-equiv=refresh content='0; url=q#top'>", None),
        ("<meta http-equiv=refresh content='900; url=/logout'>", None),
        ("<meta http-equiv=refresh content='0; url=app://open'>", None),
        ("<!-- <meta http-equiv=refresh content='0; url=next'> -->", None),
        ("<meta http-equiv=refresh content='0; url=next'>" + "word " * 200, None),
    ],
)
def test_which_refreshes_are_redirects(html, target):
    assert refresh_target(reply(html.encode())) == target


def test_a_refresh_is_followed_and_judged_like_a_redirect(fetch, web, site):
    def stub(target):
        return site.page(f"<meta http-equiv=refresh content='0;url={target}'>Moved", kind=HTML)

    for url in (stub("/new"), site.page("Moved", kind=HTML, refresh="0; url=/new")):
        assert fetch(url) == f"status: 200\n\nhello\n[final URL: {site.url('/new')}]"
    assert "http-equiv" in fetch(stub("/new"), raw=True)
    assert "allow_private" in fetch(stub(site.url(host="b.test")))
    assert "max_redirects" in fetch(stub(stub("/new")), web(max_redirects=1))


def test_a_document_is_read_whatever_type_it_is_sent_as(fetch, web, site):
    pytest.importorskip("pypdfium2")
    pdf = plain_pdf([*(text_page(f"Text {n}") for n in range(1, 30)), "0 0 99 99 re f"])
    url = site.page(pdf, kind="application/octet-stream")
    result = web().execute("web_fetch", {"url": url})
    assert result.text.startswith("status: 200\n\n[page 1]\nText 1\n") and "Text 29" in result.text
    assert [image.media_type for image in result.images] == ["image/png"]
    assert re.match("error: .*whole.*max_response_bytes", fetch(url, web(max_response_bytes=999)))
    assert "damaged" in fetch(site.page(pdf[:200], kind="application/pdf"))


@pytest.mark.slow
def test_only_developer_reads_a_document_past_the_limit_for_pages(fetch, web, site):
    pytest.importorskip("pypdfium2")

    def pdf(megabytes):
        padding = f"({'x' * (megabytes << 20)})"
        return plain_pdf([text_page("Report")], extra=[padding])

    developer, url = web("developer"), site.page(pdf(5), kind="application/octet-stream")
    assert fetch(url, developer) == "status: 200\n\n[page 1]\nReport"
    packed = site.page(gzip.compress(pdf(5)), kind="application/pdf", content_encoding="gzip")
    assert "Report" in fetch(site.page(status=302, location=packed), developer)
    assert f"over {32 << 20} bytes" in fetch(site.page(pdf(32)), developer)
    for tools in (web("coding"), web("developer", max_response_bytes=1 << 20)):
        assert f"over {1 << 20} bytes" in fetch(url, tools)
    assert f"over {1 << 20} bytes" in fetch(site.page("x" * (2 << 20)), developer)


def test_pages_fetched_at_once_queue_for_a_converter(fetch, site, monkeypatch):
    running, most, start = set(), [], capped.subprocess.Popen

    def counted(*args, **options):
        running.add(child := start(*args, **options))
        most.append(sum(each.returncode is None for each in list(running)))
        return child

    def fetch_as(user):
        return fetch(url, context=CallContext(user=user))

    monkeypatch.setattr(capped, "_free_children", threading.Semaphore(2))
    monkeypatch.setattr(capped.subprocess, "Popen", counted)
    url = site.page("<h1>text", kind=HTML)
    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(fetch_as, "abcde")) == {"status: 200\n\n# text"}
    assert len(most) == 5 and max(most) <= 2


@pytest.mark.parametrize("tag", ["<div>", "<blockquote>", "<table><tr><td>"])
def test_a_page_nested_10000_deep_keeps_its_text(fetch, site, tag):
    assert "the core" in fetch(site.page(f"{tag * 10_000}the core", kind=HTML))


@pytest.mark.parametrize(
    "html",
    ["<div>" * 200_000, "<table>" + "<tr><td colspan=1000>x" * 5000],
    ids=["slow", "swelling"],
)
def test_a_page_that_defeats_the_converter_comes_as_bare_text(fetch, site, monkeypatch, html):
    monkeypatch.setattr(pages, "SECONDS_PER_MIB", 0.5)
    text = fetch(site.page(f"{html}<script>no()</script><p>a &amp; b", kind=HTML))
    assert "a & b\n[" in text and "bare text" in text and "no()" not in text


def test_a_converter_that_crashes_takes_nothing_with_it(fetch, site, monkeypatch, tmp_path):
    (tmp_path / "crash.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(capped, "_PROGRAM", str(tmp_path / "crash.py"))
    assert fetch(site.page("<p>text", kind=HTML)).startswith("status: 200\n\ntext\n[")


def test_the_converter_imports_nothing_from_the_workspace(fetch, site, ws, monkeypatch):
    for name in ("html_to_markdown", "selectolax", "resource"):
        (ws / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(ws)
    monkeypatch.setenv("PYTHONPATH", str(ws))
    monkeypatch.setattr(sys, "path", [*sys.path, str(ws)])
    assert fetch(site.page("<h1>text", kind=HTML)) == "status: 200\n\n# text"


@pytest.mark.slow
def test_saved_pages_keep_their_articles(fetch, web, site, data):
    shares, tools = [], web(max_bytes=1 << 22)
    for folder in sorted(data.glob("pages/*"))[:20]:
        text = fetch(site.page((folder / "source.html").read_bytes(), kind=HTML), tools)
        assert "bare text]" not in text
        shares.append(recall((folder / "expected.html").read_text(), text))
    if not shares:
        pytest.skip("no saved pages")
    assert sum(shares) / len(shares) >= 0.98


def next_offset(text):
    found = re.search(r"go on with offset=(\d+)\]$", text)
    return found and int(found[1])


@given(st.text(st.sampled_from("a\né😀\0"), max_size=900), st.integers(110, 400))
def test_the_parts_fit_the_limit_and_add_up_to_the_page(text, max_bytes):
    offset, page = 0, Page(200, text, ("a note",))
    while offset is not None:
        part, _ = _part(page, offset, max_bytes)
        assert len(part.replace("\0", "\\0").encode()) <= max_bytes
        start, offset = offset, next_offset(part)
        body = part.removeprefix("status: 200\n\n").partition("[a note]")[0]
        assert body in (text[start:offset], text[start:offset] + "\n")
        assert offset is None or offset > start


@pytest.fixture
def long(site):
    """A long page that is different each time."""
    return site.page(lambda request: request.reply(f"visit {len(site.seen)}\n" * 100))


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_reading_on_sends_nothing(fetch, web, site, long, method):
    tools, offset, lines = web(max_bytes=300), 0, 0
    while offset is not None:
        text = fetch(long, tools, method=method, body="b", offset=offset)
        offset, lines = next_offset(text), lines + text.count("visit 1\n")
    assert lines == 100 and len(site.seen) == 1
    assert "has 800 characters" in fetch(long, tools, method=method, body="b", offset=800)
    assert "visit 2" in fetch(long, tools, method=method, body="b")


@pytest.mark.parametrize(
    "change",
    [
        {"context": CallContext(user="bo", session="1")},
        {"context": CallContext(user="al", session="2")},
        {"headers": {"X-Key": "other"}},
        {"body": "other"},
        {"raw": True},
    ],
)
def test_a_kept_page_is_only_for_who_asked_and_how(fetch, web, site, long, change):
    tools = web(max_bytes=300)
    same = {"context": CallContext(user="al", session="1"), "headers": {"X-Key": "k"}}
    fetch(long, tools, **same)
    assert "visit 2" in fetch(long, tools, offset=8, **same | change)
    fetch(long, tools, method="POST", **same)
    assert "not sent" in fetch(long, tools, method="POST", offset=8, **same | change)
    assert len(site.seen) == 3


def test_an_expired_page_is_fetched_again_only_if_that_is_safe(fetch, web, site, long, monkeypatch):
    now = [0]
    monkeypatch.setattr(pages, "monotonic", lambda: now[0])
    tools = web(max_bytes=300)
    fetch(long, tools)
    fetch(long, tools, method="DELETE")
    now[0] += PageCache.SECONDS
    assert "not sent" in fetch(long, tools, method="DELETE", offset=8)
    text = fetch(long, tools, offset=8)
    assert "visit 3" in text and "fetched again" in text


@pytest.mark.parametrize(("size", "most"), [(10, 64), (1 << 20, 16)])
def test_the_cache_is_bounded(size, most):
    cache, page = PageCache(), Page(200, "a" * size, ())
    for key in range(100):
        cache.put(key, page)
    kept = [key for key in range(100) if cache.get(key)]
    assert most - 1 <= len(kept) <= most and kept[-1] == 99
