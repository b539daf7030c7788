"""What web_fetch sends, and how it follows redirects."""

import base64
import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkeep import ConfigError, Tier, Url, tool, workspace_tools
from toolkeep._web.client import Cookies
from toolkeep._web.reply import Reply


def test_the_tool_exists_only_when_it_is_asked_for(ws, web):
    assert "web_fetch" not in [each.name for each in workspace_tools(ws, preset="read-only")]
    (made,) = web().only(["web_fetch"])
    assert (made.tier, made.timeout) == (Tier.SIDE_EFFECTING, 30)
    assert list(made.schema["properties"]) == ["url", "method", "body", "headers", "offset", "raw"]
    assert made.schema["properties"]["headers"]["type"] == "string"


@pytest.mark.parametrize("method", ["GET", "post", " Put ", "PATCH", "delete"])
def test_each_method_is_sent_with_its_body(fetch, site, method):
    assert fetch(site.url("/p?q=é#part"), method=method, body="é") == "status: 200\n\nhello"
    (seen,) = site.seen
    assert (seen.command, seen.path) == (method.strip().upper(), "/p?q=%C3%A9")
    assert (seen.body.decode(), seen.headers["host"]) == ("é", f"a.test:{site.server_port}")


def test_head_shows_the_headers(fetch, site):
    text = fetch(site.page(b"%PDF-", kind="application/pdf", set_cookie="id=7"), method="HEAD")
    assert "content-type: application/pdf\ncontent-length: 5" in text and "id=7" not in text


@pytest.mark.parametrize("status", [201, 304, 404, 429, 500, 503])
def test_any_status_is_a_result_and_is_not_retried(fetch, site, status):
    body = "" if status == 304 else "why"
    assert fetch(site.page(body, status), method="POST") == f"status: {status}\n\n{body}"
    assert len(site.seen) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"X-N": 7, "X-None": None},
        '{"x-n": "7"}',
        json.dumps('{"x-n": "7"}'),
        "Accept: a/b\nX-N: 7\n",
        ["X-N: 7"],
        [["X-N", "7"]],
        [{"name": "X-N", "value": "7"}],
        {"X-N": "7", "Content-Length": "999", "Transfer-Encoding": "x", "Accept-Encoding": "br"},
    ],
)
def test_headers_in_the_forms_that_models_send(fetch, site, headers):
    assert fetch(site.url(), headers=headers, method="POST", body="x").startswith("status: 200")
    (seen,) = site.seen
    assert (seen.headers["x-n"], seen.headers["accept-encoding"]) == ("7", "gzip, deflate")


@pytest.mark.parametrize("nothing", [None, "", "{}", "null", {}, []])
def test_no_headers(fetch, site, nothing):
    assert fetch(site.url(), headers=nothing, body=None, offset=None) == "status: 200\n\nhello"


@pytest.mark.parametrize(
    "args",
    [
        {"headers": {"X": "sesame\r\nEvil: 1"}},
        {"headers": {"Bearer sesame": "1"}},
        {"headers": {"X": {"a": "sesame"}}},
        {"headers": "{'X': 'sesame'"},
        {"headers": "sesame"},
        {"headers": ["ab"] * 2 + [{"x": 1, "y": 2}]},
        {"headers": {"X": "sesame" * 20_000}},
        {"headers": {"Host": "sesame.test"}},
        {"method": "CONNECT"},
        {"body": "\ud800"},
        {"offset": -1},
    ],
)
def test_bad_arguments_are_denied_without_repeating_them(web, site, args):
    decision = web().check("web_fetch", {"url": site.url(), **args})
    assert decision.verdict == "deny" and next(iter(args))[:-1] in decision.reason
    assert "sesame" not in decision.reason


def test_whatever_headers_pass_the_check_can_be_sent(fetch, site):
    text = st.text(st.sampled_from("aZ-: \t\r\n\0\x7f\x85é\u2028\u212a\ud800"), max_size=4)

    @given(st.dictionaries(text, text, max_size=1) | text)
    def check(headers):
        assert fetch(site.url(), headers=headers).startswith(("status: 200", "error: invalid arg"))

    check()


@pytest.mark.parametrize(
    ("body", "headers", "kind", "sent"),
    [
        ({"k": "é"}, None, "application/json", '{"k": "é"}'),
        ("[1]", None, "application/json", "[1]"),
        ("a=1&b=2", None, "application/x-www-form-urlencoded", "a=1&b=2"),
        ("a = 1", None, "text/plain; charset=utf-8", "a = 1"),
        ("[1]", {"Content-Type": "a/b"}, "a/b", "[1]"),
    ],
)
def test_a_body_gets_a_fitting_type(fetch, site, body, headers, kind, sent):
    fetch(site.url(), method="POST", body=body, headers=headers)
    assert (site.seen[0].headers.get_all("content-type"), site.seen[0].body) == (
        [kind],
        sent.encode(),
    )


def test_check_denies_what_needs_no_resolver(web, net):
    def reason(tools, url="http://a.test/", **args):
        decision = tools.check("web_fetch", {"url": url, **args})
        return decision.reason if decision.verdict == "deny" else decision.verdict

    read_only, small = web("read-only"), web(max_request_bytes=4)
    assert reason(read_only, method="head") == reason(small, method="PUT", body="éé") == "allow"
    assert "setting: preset" in reason(read_only, method="post")
    assert "setting: preset" in reason(read_only, headers={"X-HTTP-Method-Override": "DELETE"})
    assert "max_request_bytes" in reason(small, method="PUT", body="ééé")
    assert "allow_private" in reason(small, "http://localhost/")
    assert not net.lookups


@pytest.mark.parametrize(
    "settings",
    [{"deny_hosts": ["a.test:80"]}, {"ca_bundle": __file__}, {"proxy": "http://me:sesame/x@p"}],
)
def test_a_mistake_in_the_settings_shows_at_set_up(web, settings):
    with pytest.raises(ConfigError, match=next(iter(settings))) as caught:
        web(**settings)
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        *[(301, "POST", "GET"), (302, "POST", "GET"), (302, "DELETE", "GET"), (303, "PUT", "GET")],
        *[(303, "HEAD", "HEAD"), (307, "POST", "POST"), (308, "PATCH", "PATCH")],
        (301, "PUT", "PUT"),
    ],
)
def test_a_redirect_keeps_the_method_only_if_the_resource_has_moved(
    fetch, site, status, method, then
):
    text = fetch(site.page(status=status, location="end?x=1"), method=method, body="data")
    assert text.endswith(f"[final URL: {site.url('/end?x=1')}]")
    last = site.seen[-1]
    assert (last.command, last.body) == (then, b"" if then == "GET" else b"data")
    assert ("content-type" in last.headers) == (then != "GET") == ("answer to a GET" not in text)


def test_a_range_is_asked_for_without_compression(fetch, site):
    fetch(site.url(), headers={"Range": "bytes=5-"})
    assert site.seen[0].headers["accept-encoding"] == "identity"


@pytest.mark.parametrize("kind", ["application/x-amz-json-1.1", "application/vnd.github.diff"])
def test_an_api_s_own_type_for_text_is_shown(fetch, site, kind):
    assert fetch(site.page("text", kind=kind)) == "status: 200\n\ntext"


def test_credentials_stay_with_their_origin(fetch, web, site, serve):
    tools, other = web(allow_private=["127.0.0.1"]), serve()
    headers = {"Cookie": "c=1", "X-Anything": "key", "Accept": "a/b"}
    back = other.page(status=302, location=site.url("/back"))
    for target in ("/same", site.url("/name", "b.test"), other.url("/port"), back):
        start = site.page(status=307, location=target).replace("//", "//me:p%40ss@")
        text = fetch(start, tools, headers=headers)
        assert text.startswith("status: 200") and "p%40ss" not in text
    seen = {each.path: each.headers for each in site.seen + other.seen}
    assert seen["/same"]["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert (seen["/same"]["cookie"], seen["/same"]["x-anything"]) == ("c=1", "key")
    for path in ("/name", "/port", "/back"):
        assert not {"authorization", "cookie", "x-anything"} & set(map(str.lower, seen[path]))
        assert seen[path]["accept"] == "a/b"


def test_a_cookie_lasts_for_one_fetchs_redirects(fetch, site):
    start = site.page(status=302, location="/next", set_cookie="id=7")
    fetch(start, headers={"Cookie": "id=1; own=2"})
    fetch(site.url())
    assert [each.headers["cookie"] for each in site.seen] == ["id=1; own=2", "own=2; id=7", None]


@pytest.mark.parametrize(
    ("attributes", "to", "is_sent"),
    [
        ("", "http://www.a.test/x", True),
        ("", "http://sub.www.a.test/x", False),
        ("", "http://b.test/x", False),
        ("; Domain=a.test", "http://login.a.test/x", True),
        ("; Domain=b.test", "http://b.test/x", False),
        ("; Domain=test", "http://b.test/x", False),
        ("; Path=/y", "http://www.a.test/x", False),
        ("; Secure", "http://www.a.test/x", False),
        ("; Max-Age=0", "http://www.a.test/x", False),
    ],
)
def test_a_cookie_goes_only_where_a_browser_would_send_it(attributes, to, is_sent):
    headers, cookies = httpx.Headers([(b"set-cookie", b"id=\xe9" + attributes.encode())]), Cookies()
    cookies.take(Reply("GET", httpx.URL("http://www.a.test/"), 302, headers, b"", ""))
    assert cookies.header(httpx.URL(to), b"") == b"id=\xe9" * is_sent


def test_redirects_are_counted(fetch, web, site):
    assert "max_redirects" in fetch(site.page(status=302, location="/0"), web(max_redirects=3))
    assert len(site.seen) == 4


@pytest.mark.parametrize(
    "target", ["file:///etc/hostname", "http://[", "http://a:b/", "//:0", "x:"]
)
def test_a_redirect_to_nonsense_is_an_error(fetch, site, target):
    assert "failed after a redirect" in fetch(site.page(status=302, location=target))


def test_a_location_keeps_its_bytes(fetch, site):
    for raw, path in [("/é".encode(), "/%C3%A9"), (b"/\xe9 x", "/%E9%20x")]:
        fetch(site.page(status=302, location=raw.decode("latin-1")))
        assert site.seen[-1].path == path


def test_a_change_that_got_no_answer_is_not_repeated_and_says_so(fetch, site):
    silent = site.page(lambda request: None)
    assert "may have taken effect" in fetch(silent, method="POST")
    assert len(site.seen) == 1
    assert "may have taken effect" not in fetch(silent)
    refused = fetch(site.page(status=303, location=site.url(host="b.test")), method="POST")
    assert "allow_private" in refused and "may have taken effect" in refused
    unsent = fetch("http://nowhere.test/", method="POST")
    assert "can't find the host" in unsent and "may have taken effect" not in unsent


@tool
def own(url: Url, method: str = "get") -> str:
    """Fetch."""
    response = url.request(method, headers={"X-Key": "k"})
    return f"{response.status_code} {response.url.path} {response.text}"


def test_a_tool_of_ones_own_gets_the_same_client(web, site):
    def run(url, *preset, method="get", **settings):
        tools = web(*preset, **settings)
        tools.register(own)
        return tools.execute("own", {"url": url, "method": method}).text

    assert run(site.page(status=302, location="/end")) == "200 /end hello"
    assert site.seen[-1].headers["x-key"] == "k"
    assert "allow_private" in run(site.page(status=302, location=site.url(host="b.test")))
    assert "setting: preset" in run(site.url(), "read-only", method="post")
    assert run(site.url(), max_response_bytes=5) == "200 / hello"
    assert run(site.url(), max_response_bytes=4).startswith("error: the server answered 200, but")
    assert "incomplete" in run(site.page("half", content_length=8))


async def test_it_works_under_a_running_loop(web, site):
    tools, args = web(), {"url": site.url()}
    assert (await tools.aexecute("web_fetch", args)).text == "status: 200\n\nhello"
    assert tools.execute("web_fetch", args).text == "status: 200\n\nhello"
