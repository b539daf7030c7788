from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkeep._policy.masking import Masker


@pytest.mark.parametrize(
    "shape",
    [
        "git clone https://{}@host.test/a.git",
        "psql postgresql://{}@db/x",
        "https://host.test/a?x=1&access_token={}&y=2",
        "https://host.test/a?X-Amz-Signature={}",
        "https://host.test/#key={}",
        'curl -H "Authorization: Basic {}" host.test',
        "curl -H 'PRIVATE-TOKEN: {}' host.test",
        "curl -u me:{} host.test",
        '{{"authorization": "{}"}}',
        '{{\\"x-api-key\\": \\"{}\\"}}',
        "< Set-Cookie: {0}\n",
        "GITHUB_TOKEN={} gh pr list",
        "tool --password {} --api-key={}",
    ],
)
def test_credentials_are_masked_and_all_else_stays(shape):
    secret = (
        "id=a1B2.c3; theme=dark" if "Cookie" in shape else "me:pa@ss" if "@" in shape else "a1B2"
    )
    assert Masker().text(shape.format(secret, secret)) == shape.format("***", "***")


@pytest.mark.parametrize(
    "text",
    [
        "def login(token: str, password: str) -> None:",
        "https://host.test/a?page=2&monkey=1 and me@host.test",
        "docker run -u 1000:1000 image; sort -u a",
        "max_tokens=100, sorted(a, key=len)",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker(["1", "true"]).text(text) == text


@pytest.mark.parametrize("joint", ["; ", " && ", "|", "\n", "$(", "`"])
@pytest.mark.parametrize("lead", ["Authorization: x", "Cookie: a=b", "https://a:b", "A_TOKEN="])
def test_a_command_cannot_hide_behind_a_credential(lead, joint):
    assert "touch f" in Masker().text(f"echo {lead}{joint}touch f @")


@given(st.text("ab", max_size=30), st.lists(st.integers(0, 42), max_size=8))
def test_no_way_of_cutting_a_stream_lets_a_known_value_through(around, cuts):
    secret = "aabXYab"
    text, masker = around[:9] + secret + around[9:], Masker([secret])
    edges = [0, *sorted(cuts), 99]
    pieces = [masker.piece(text[a:b]) for a, b in pairwise(edges)]
    assert "".join(pieces) + masker.piece("", last=True) == text.replace(secret, "***")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("url", "http://{}@host.test/a@b"),
        ("url", "http://host.test/?password={}&page=2"),
        ("body", "password={}&page=2"),
        ("body", '{{"user": {{"password": "{}"}}, "page": 2}}'),
        ("headers", "Accept: a/b\nX-Own: {}"),
    ],
)
def test_outside_a_command_a_credential_may_hold_any_character(name, shape):
    secret, masker = "bob:Tr0$$u'b;4(dor)", Masker()
    assert masker.arguments({name: shape.format(secret)}) == {name: shape.format("***")}
    assert masker.text(f"echoed {secret}") == "echoed ***"


@pytest.mark.parametrize(
    "args",
    [
        {"headers": {"Referer": "http://host.test/plans"}, "url": "http://host.test/plans"},
        {"command": "echo SORT_KEY=customers; touch customers.csv"},
        {"content": "TOKEN=settings", "path": "settings.py"},
    ],
)
def test_a_call_cannot_blank_itself_out_by_naming_its_parts_as_credentials(args):
    *_, last = args
    assert Masker().arguments(args)[last].endswith(args[last].split()[-1])


def test_a_password_that_a_call_repeats_is_masked_both_times():
    args = {"command": "curl -u bob:Sup3rPw x && mysql -pSup3rPw", "body": '{"X-Auth":"abcdefgh"}'}
    assert Masker().arguments(args) == {
        "command": "curl -u bob:*** x && mysql -p***",
        "body": '{"X-Auth":"***"}',
    }
