"""web_search, and the two searchers against mocks of their APIs."""

import base64
import json
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from toolkeep import ConfigError, Tier, websearch, workspace_tools
from toolkeep.websearch import SearchHit, SearxngSearcher, TavilySearcher

KEY = "tvly-sesame"
HITS = [{"title": f"T{n}", "url": f"https://x.test/{n}", "content": f"c{n}"} for n in range(20)]


@pytest.fixture
def search(ws):
    def search(searcher, query="q", **args):
        events = []
        with workspace_tools(
            ws, preset="read-only", searcher=searcher, on_event=events.append
        ) as t:
            text = t.execute("web_search", {"query": query, **args}).text
        assert "sesame" not in f"{text} {events} {searcher!r}"
        return text

    return search


@pytest.fixture
def answer(site):
    def answer(body, status=200, **headers):
        text = body if isinstance(body, str) else json.dumps(body)
        site.default = lambda request: request.reply(text, status, "application/json", **headers)

    return answer


@pytest.fixture
def tavily(site):
    return TavilySearcher(KEY, base_url=site.url())


@pytest.fixture
def searxng(site):
    return SearxngSearcher(site.url("/sx/", "me:sesame@a.test"))


def test_the_public_names_and_a_light_import():
    assert websearch.__all__ == ["SearchHit", "Searcher", "SearxngSearcher", "TavilySearcher"]
    code = "import sys, toolkeep; assert not {'httpx', 'html_to_markdown'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


class Plain:
    def search(self, words, how_many):
        return [SearchHit("A\ntitle", "https://x.test/", f"{words}\n2. {how_many}")] * 30


class Async:
    async def search(self, query, count):
        return Plain().search(query, count)


@pytest.mark.parametrize("searcher", [Plain(), Async()])
async def test_a_searcher_is_plain_or_async(ws, search, searcher):
    entry = "A title\n   https://x.test/\n   q 2. 2"
    assert search(searcher, count="2") == f"1. {entry}\n\n2. {entry}"
    tools = workspace_tools(ws, preset="read-only", searcher=searcher).only(["web_search"])
    text = (await tools.aexecute("web_search", {"query": "q", "count": 50})).text
    assert text.count("q 2. 10") == 10 and next(iter(tools)).tier == Tier.READ_ONLY


def test_odd_queries_and_odd_searchers(search):
    assert "query is empty" in search(Plain(), " ")
    assert len(search(Plain(), "x" * 5000, count=1)) < 1100
    assert "No results" in search(SimpleNamespace(search=lambda query, count: []))
    assert "SearchHit" in search(SimpleNamespace(search=lambda query, count: HITS))


@pytest.mark.parametrize("wrong", [KEY, Plain, SimpleNamespace(search=lambda query: [])])
def test_what_is_not_a_searcher_is_a_mistake(ws, wrong):
    with pytest.raises(ConfigError, match=r"search\(query, count\)") as caught:
        workspace_tools(ws, searcher=wrong)
    assert KEY not in str(caught.value)


def test_a_searcher_needs_a_key_and_an_address(site, answer, monkeypatch):
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
    for key in (None, "", "two\nlines"):
        with pytest.raises(ConfigError, match="TAVILY_API_KEY"):
            TavilySearcher(key, base_url=site.url())
    with pytest.raises(ConfigError, match="base_url"):
        SearxngSearcher("a.test:8080")
    monkeypatch.setenv("TAVILY_API_KEY", f"{KEY}\n")
    answer({"results": []})
    assert TavilySearcher(base_url=site.url()).search("q") == []
    assert site.seen[0].headers["authorization"] == f"Bearer {KEY}"


def test_tavily(search, site, answer, tavily):
    answer({"query": "é", "results": HITS, "response_time": 1.2})
    assert search(tavily, "é", count=1) == "1. T0\n   https://x.test/0\n   c0"
    (seen,) = site.seen
    assert (seen.command, seen.path) == ("POST", "/search")
    assert json.loads(seen.body) == {"query": "é", "max_results": 1}


def test_searxng(site, answer, searxng):
    answer({"results": [{"url": None}, 7, {"url": "u", "title": None}, *HITS]})
    assert searxng.search("a&b é", 2) == [SearchHit("", "u", ""), SearchHit(**HITS[0])]
    (seen,) = site.seen
    url = urlsplit(seen.path)
    assert (url.path, parse_qs(url.query)) == ("/sx/search", {"q": ["a&b é"], "format": ["json"]})
    assert seen.headers["authorization"] == f"Basic {base64.b64encode(b'me:sesame').decode()}"


@pytest.mark.parametrize(
    ("status", "advice", "requests"),
    [
        *[(400, "simpler", 1), (401, "key is wrong", 1), (429, "in 60 s", 1), (432, "limit", 1)],
        *[(433, "limit", 1), (500, "later", 1), (503, "later", 3), (307, "base_url", 1)],
    ],
)
def test_tavilys_errors(search, site, answer, tavily, status, advice, requests):
    answer({"detail": {"error": f"about {KEY}"}}, status, retry_after=60, location="/moved")
    text = search(tavily)
    assert text.startswith(f"error: Tavily answered {status} (about ***)") and advice in text
    assert len(site.seen) == requests and "may have" not in text


def test_searxngs_errors(search, answer, searxng):
    answer("<h1>Forbidden</h1>", 403)
    assert "search.formats" in search(searxng)
    answer("Too Many Requests", 429)
    assert "Too many searches" in search(searxng)
    answer({"error": "No query"}, 400)
    assert "No query" in search(searxng)
    answer({"results": [], "unresponsive_engines": [["brave", "timeout"]]})
    assert "brave" in search(searxng)
    answer({"results": [], "unresponsive_engines": []})
    assert search(searxng).startswith("No results")


@pytest.mark.parametrize("body", ["", "<html>", "[]", '{"results": null}', "[" * 100_000], ids=len)
def test_an_answer_that_is_no_list_of_results(search, answer, tavily, body):
    answer(body)
    assert "not a list of results" in search(tavily)


def test_a_key_that_is_echoed_stays_hidden(search, site, answer, tavily):
    answer(json.dumps({"results": [dict.fromkeys(HITS[0], KEY)]}).replace("-", "\\u002d"))
    assert search(tavily) == "1. ***\n   ***\n   ***"
    answer({"detail": {"error": "x" * 289 + KEY}}, 401)  # where the text is clipped
    assert "tvly" not in search(tavily)
    site.default = lambda request: request.wfile.write(f"{KEY}\r\n\r\n".encode())
    text = search(tavily)
    assert "no valid answer" in text and "may have" not in text


def test_a_searcher_can_use_a_proxy_and_an_authority(search, serve, proxy, authority):
    site, through = serve("search.test"), proxy()
    site.default = lambda request: request.reply(json.dumps({"results": HITS}))
    url, via = site.url(host="search.test"), through.url(host="me:sesame@127.0.0.1")
    assert "not trusted" in search(SearxngSearcher(url, proxy=via))
    assert "5. T4" in search(SearxngSearcher(url, proxy=via, ca_bundle=authority.bundle))


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("css :has selector", 'css ":has" selector'),
        ("laptops <500", 'laptops "<500"'),
        ("!important !!x", '"!important" "!!x"'),
        ("site:a.test a < b std::map hi!", "site:a.test a < b std::map hi!"),
    ],
)
def test_no_word_is_taken_for_searxngs_syntax(site, answer, searxng, query, sent):
    answer({"results": []})
    searxng.search(query)
    assert parse_qs(urlsplit(site.seen[0].path).query)["q"] == [sent]


def test_searxngs_answers_and_infoboxes_are_shown(search, answer, searxng):
    answer({"answers": ["42"]})
    assert search(searxng) == "1. Answer\n   42"
    box = {"infobox": "Oslo", "id": "https://x.test/oslo", "content": "A city"}
    answer({"results": HITS[:1], "answers": [{"answer": "yes", "url": "u"}], "infoboxes": [box]})
    assert searxng.search("q") == [
        SearchHit("Answer", "u", "yes"),
        SearchHit(**HITS[0]),
        SearchHit("Oslo", "https://x.test/oslo", "A city"),
    ]
