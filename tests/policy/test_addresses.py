"""The address rules, as pure functions. tests/web holds the client to them."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkeep import ToolError
from toolkeep._config.settings import WebSettings
from toolkeep._policy.addresses import (
    check_address,
    check_unresolved,
    check_url,
    host_of,
    parse_host,
)

# ruff: noqa: SIM905 - addresses are easier to scan as text
PRIVATE_V4 = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.255.254
    168.63.129.16 169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1
    192.168.1.1 198.18.0.1 198.19.255.255 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255""".split()
PRIVATE_V6 = """:: ::1 fd00:ec2::254 fc00::1 fe80::1 fec0::1 ff02::1 ff0e::1 ::10.0.0.1 100::1
    ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
    3fff::1""".split()
PUBLIC = "1.1.1.1 93.184.216.34 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101".split()


def refusal(url, **settings):
    try:
        check_url(url, WebSettings(**settings))
    except ToolError as error:
        return error.message
    return ""


def url_of(address):
    return f"http://[{address}]/" if ":" in address else f"http://{address}/"


@pytest.mark.parametrize("address", PRIVATE_V4 + PRIVATE_V6)
def test_an_address_that_is_not_public_is_refused_until_it_is_listed(address):
    assert "allow_private" in refusal(url_of(address))
    with pytest.raises(ToolError, match="allow_private"):
        check_address("site.test", ipaddress.ip_address(address), WebSettings())
    assert not refusal(url_of(address), allow_private=[address])


@pytest.mark.parametrize("address", PUBLIC)
def test_a_public_address_passes(address):
    assert not refusal(url_of(address))


@pytest.mark.parametrize(
    "host",
    """2130706433 0x7f000001 0X7F.1 127.1 127.0.1 017700000001 0177.1 0 127.0.0.1. 127。0。0。1
    0x7f。1 localhost LOCALHOST. app.localhost [::FFFF:7f00:1] [0:0:0:0:0:0:0:1]
    site.test@127.0.0.1 site.test:80\\@127.0.0.1 127.0.0.1#@site.test""".split(),
)
def test_loopback_is_refused_however_it_is_spelled(host):
    assert "allow_private" in refusal(f"http://{host}/")


@given(
    st.sampled_from(PRIVATE_V4),
    st.lists(st.sampled_from(["{}", "0x{:x}", "0X{:04X}", "0{:o}"]), min_size=1, max_size=4),
    st.sampled_from(["", "."]),
)
def test_no_numeric_spelling_of_a_private_address_passes(address, forms, end):
    packed, first = ipaddress.ip_address(address).packed, len(forms) - 1
    numbers = [*packed[:first], int.from_bytes(packed[first:])]
    assert refusal(f"http://{'.'.join(map(str.format, forms, numbers))}{end}/")


@pytest.mark.parametrize(
    "url",
    [
        *"""file:///etc/hostname ftp://site.test/ data:,x site.test //site.test http:// http:///x
        http://site.test:0/ http://site.test:65536/ http://site.test:-1/ http://site.test:x/
        http://[::1/ http://[fe80::1%25lo]/ http://%31%32%37.0.0.1/ http://0177.0.0.1/ http://a..b/
        http://4294967297/ http://1.2.3.4.5/ http://xn--/ http://./ http://１２７.0.0.1/""".split(),
        *["", "http://a b/", "http://127.0.0.1 x/", "http://a/\r\nX: y", f"http://{'a' * 64}.b/"],
    ],
)
def test_what_is_not_an_http_url_is_refused(url):
    assert "send a full http:// or https:// URL" in refusal(url, allow_private=["0.0.0.0/0"])


def test_an_error_does_not_repeat_a_password():
    assert "hunter2" not in refusal("http://me:hunter2/x@site.test/") != ""


@given(st.lists(st.sampled_from([*"./:@[]%\\#?-_ 。ß\0\ud800", "0x", "1", "a", "xn--", "::"])))
def test_any_text_gives_a_refusal_or_a_plain_host(pieces):
    text = "http://" + "".join(pieces)
    if not refusal(text):
        url = check_url(text, WebSettings())
        assert set(host_of(url)) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:_-")
        assert check_url(str(url), WebSettings()).raw_host == url.raw_host


@pytest.mark.parametrize(
    ("entry", "url", "matches"),
    [
        ("site.test", "http://WWW.Site.test.:8080/", True),
        ("*.Site.test.", "http://a.b.site.test/", True),
        ("site.test", "http://notsite.test/", False),
        ("site.test", "http://site.test.other.test/", False),
        ("site.test", "http://site.test@other.test/", False),
        ("faß.test", "http://faß.test/", True),
        ("faß.test", "http://fass.test/", False),
        ("bücher.test", "http://xn--bcher-kva.test/", True),
        ("1.1.1.0/24", "http://0x1010101/", True),
        ("1.1.1.1", "http://[::ffff:1.1.1.1]/", True),
        ("2606:4700::1111", "http://[2606:4700:0::1111]/", True),
    ],
)
def test_the_host_lists(entry, url, matches):
    assert ("deny_hosts" in refusal(url, deny_hosts=[entry])) == matches
    assert ("allow_hosts" in refusal(url, allow_hosts=[entry])) != matches


def test_deny_wins_and_an_allowed_host_is_not_thereby_allowed_to_be_private():
    both = {"allow_hosts": ["10.0.0.1"], "allow_private": ["10.0.0.1"]}
    assert "deny_hosts" in refusal("http://10.0.0.1/", deny_hosts=["10.0.0.0/8"], **both)
    assert "allow_private" in refusal("http://10.0.0.1/", allow_hosts=["10.0.0.1"])
    with pytest.raises(ToolError, match="deny_hosts"):
        check_address(
            "a.test", ipaddress.ip_address("1.1.1.1"), WebSettings(deny_hosts=["1.0.0.0/8"])
        )


@pytest.mark.parametrize("host", ["wiki", "metadata.google.internal", "printer.local"])
def test_an_inside_name_is_not_left_to_a_proxy(host):
    with pytest.raises(ToolError, match="allow_private"):
        check_unresolved(host, WebSettings())
    check_unresolved(host, WebSettings(allow_private=[host]))


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (" Index.Example.com. ", "index.example.com"),
        ("index.example.com:8443", "index.example.com"),
        ("https://index.example.com/simple/", "index.example.com"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("2130706433", "127.0.0.1"),
        ("fd00::1", "fd00::1"),
    ],
)
def test_a_host_is_read_as_a_model_writes_it(text, host):
    assert parse_host(text) == host


@pytest.mark.parametrize("text", ["", "*", "*.a.test", "10.0.0.0/8", "a.test@b.test", "a b"])
def test_what_is_not_one_host_is_refused(text):
    with pytest.raises(ToolError, match="not one host"):
        parse_host(text)
