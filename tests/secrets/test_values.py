"""Which values are shown, and what stands in for the others."""

import base64
import json
import re
import time
import tomllib
import uuid

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.secrets.labelled import score
from tests.secrets.samples import KEY, PASSWORD, TOKEN, expand, private_key, shows
from toolkeep._policy.secrets import formats
from toolkeep._policy.secrets.placeholders import placeholder
from toolkeep._policy.secrets.settings_file import SettingsFile


def served(text, kind=formats.DOTENV, codec="utf-8"):
    content = text.encode(codec)
    result = SettingsFile(content, kind).with_placeholders(lambda each: placeholder(b"k", each.raw))
    assert len(result) == len(content)
    return result.decode(codec)


@pytest.mark.parametrize("name", ["tuning", "held-out"])
@pytest.mark.parametrize("seed", range(5))
def test_no_labelled_secret_is_shown_and_few_plain_values_are_replaced(name, seed):
    found = score(name, seed)
    assert found.secrets + found.plain >= 300 and found.shown == []
    assert len(found.replaced) <= 0.1 * found.plain


@pytest.mark.parametrize(
    "line",
    [
        "WHATEVER=<<swordfish>>",
        "DOOR_PIN=<<4921>>",
        "PASSWORD=<<$ecret123>>",
        "PASSWORD=<<abc#def>> # the old one",
        "PASSWORD=${PASSWORD:-<<hunter22>>}",
        'PASSWORD="<<two\nlines and \\" more>>"',
        "PASSWORD=`<<back ticks>>`",
        "PASSWORD: <<hunter22>>",
        "ADMIN_LOGIN=<<admin:hunter>>",
        "<<just-a-pasted-key>>",
        "# OLD_PASSWORD=<<swordfish>>",
        "# the password is <<swordfish>>",
        "# was <<Tr0ub4dor>> until May",
        "RATE=0.2 # token <<{hex:32}>>",
        "URL=redis://:<<p@ss/w:rd>>@cache:6379/0",
        "URL=https://<<{hex:32}>>@errors.example.com/42",
        "URL=https://example.com/v2/<<{alnum:24}>>?page=2&api_key=<<tiger>>",
        "URL=jdbc:sqlserver://db;user=app;password=<<tiger>>;encrypt=true",
        "DSN=app:<<tiger>>@tcp(db:3306)/shop",
        'CONNECTION="Server=db;Database=shop;Password=<<two words>>;Timeout=30"',
        'OPTIONS={"retries": 3, "token": "<<tiger>>"}',
        "JAVA_OPTS=-Xmx512m -Ddb.password=<<tiger>>",
        "HEADER=Bearer <<{alnum:30}>>",
        "VITE_OPENAI=sk-proj-<<{alnum:48}>>",
        "APP_NAME=<<{alnum:32}>>",
        "APP_MODE=<<Sunflower2026>>",
        "A_URL=postgres://app:<<12345/Abcx>>@localhost/db",
        'B_URL="postgres://app:<<my pass W0rd>>@localhost/db"',
        "DB_CONNECTION=scott/<<Tiger2024y>>@localhost:1521/XE",
        "DB_URL=oracle://scott/<<tiger>>@localhost:1521/XE",
        "REDIS_ARGS=--requirepass <<sunflower>> --port 6379",
        "MYSQL_OPTS=-uroot -p<<marigold>>",
        "CURL_OPTS=-s -u admin:<<bluebell>>",
        "START_COMMAND=app --password '<<two words>>' --verbose",
        "JWT_SECRET_RESET=<<primrose>>",
        "DB_PASSWORD=<<$ECRET_PASS1>>",
        "DB_PASSWORD=<<$UPER_SECRET>>",
        "DB_PASSWORD=<<$(echo tiger)>>",
        *(f"DB_{name}=<<orchid>>" for name in ("PSWD", "PASSW", "PWORD", "CRED", "PASSWORT")),
        "DSN=app:<<my pass>>@tcp(db:3306)/shop",
        "ODBC=Driver={ODBC Driver 18};Server=db;Pwd={<<Ab;cD3}}fg>>};Encrypt=yes",
        'PASSWORD=<%= ENV.fetch("PASSWORD") { "<<tiger>>" } %>',
        "export TOKEN=<<tiger>>; export RATE=2",
        "[ -f a ] && export TOKEN='<<ti; ger>>'",
    ],
)
def test_only_the_secret_part_of_a_line_changes(line):
    line = expand(line)
    before, *rest = re.split("<<|>>", line)
    pattern = re.escape(before) + "".join(
        re.escape(part) if number % 2 else f"(?!{re.escape(part)})[\\w-]{{{len(part)}}}"
        for number, part in enumerate(rest)
    )
    text = served(re.sub("<<|>>", "", line) + "\n")
    assert re.fullmatch(f"{pattern}\n", text), text


@pytest.mark.parametrize(
    "line",
    [
        "# Copy this to .env and see https://example.com/docs/setup for version 2.10",
        "DATABASE_URL=postgres://app:${DB_PASSWORD}@db:5432/shop?sslmode=disable",
        'CORS_ORIGINS=["http://localhost:3000", "https://example.com"]',
        "ACCESS_TOKEN_EXPIRE_MINUTES=30",
        "MAX_TOKENS=4096",
        "REDIS_PASSWORD=null",
        "API_KEY=",
        "GOOGLE_APPLICATION_CREDENTIALS=./keys/service.json",
        "use flake",
        "layout python python3.11",
        "PG=postgres://u:$PGPASSWORD@h/db",
        "A1=1\nPASSWORD=$A1",
        "X_PASSWORD=$(cat pw)",
        "DB_NAME=shop2024",
        "CC_OPTS=-O2 -pthread",
        "JAVA_OPTS=-Xms256m -Xmx512m",
        "REPO=actions/checkout@v4",
        "REGISTRY_URL=http://verdaccio:4873/@shop/ui",
        "APP_TITLE=Café Zürich",
    ],
)
def test_a_plain_line_is_unchanged(line):
    assert served(line) == line


@pytest.mark.parametrize(
    ("codec", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_as_windows_saves_it_gives_the_same(codec, ending):
    text = f"API_KEY={KEY}\nRATE=0.2\n"
    assert served(text.replace("\n", ending), codec=codec) == served(text).replace("\n", ending)


DATA = {
    "rate": 0.2,
    "database": {"user": "postgres", "password": "postgres", "port": 5432, "pin": 492133},
    "passwords": {"alice": "swordfish", "bob": 'a"b\\c'},
    "servers": [{"host": "a.example.com", "token": TOKEN}, {"host": "b.example.com"}],
    "private_key": private_key(),
}
TOML = f'''rate = 0.2  # was {PASSWORD}
database = {{ user = "postgres", password = "postgres", "port" = 5432, pin = 492133 }}
private_key = """
{private_key()}"""
[passwords]
alice = 'swordfish'
bob = "a\\"b\\\\c"
[[servers]]
host = "a.example.com"
token = "{TOKEN}"
[[servers]]
host = "b.example.com"
'''


@pytest.mark.parametrize(
    ("kind", "text", "parse"),
    [
        (formats.JSON, json.dumps(DATA), json.loads),
        (formats.JSON, json.dumps(DATA, indent="\t").replace("/", "\\/"), json.loads),
        (formats.YAML, yaml.safe_dump(DATA), yaml.safe_load),
        (formats.YAML, yaml.safe_dump(DATA, default_flow_style=True), yaml.safe_load),
        (formats.YAML, yaml.safe_dump(DATA, default_style='"', width=9999), yaml.safe_load),
        (formats.TOML, TOML, tomllib.loads),
    ],
    ids=["json", "json-escaped", "yaml", "yaml-flow", "yaml-quoted", "toml"],
)
def test_a_nested_file_keeps_its_structure_its_types_and_its_plain_values(kind, text, parse):
    text = served(text, kind)
    data = parse(text)
    assert data["rate"] == 0.2 and data["servers"][1] == DATA["servers"][1]
    assert (data["database"]["user"], data["database"]["port"]) == ("postgres", 5432)
    assert data["database"]["password"] != "postgres"
    assert isinstance(data["database"]["pin"], int) and data["database"]["pin"] != 492133
    assert data["passwords"].keys() == {"alice", "bob"} and 'a"b' not in data["passwords"]["bob"]
    assert data["private_key"].startswith("-----BEGIN RSA PRIVATE KEY-----\n")
    assert not any(shows(text, each) for each in (TOKEN, PASSWORD, "swordfish", private_key()))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (formats.INI, "[pypi]\nusername = __token__\npassword = SECRET\n"),
        (formats.INI, "registry=https://example.com/\n//example.com/:_authToken=SECRET\n"),
        (formats.INI, "org.gradle.jvmargs=-Xmx2g\nstorePassword=SECRET\n"),
        (formats.HCL, 'region = "eu-west-1" // note\ndb = {\n  password = "SECRET"\n}\n'),
        (formats.HCL, "token = <<-END\nSECRET\n  END\nsize = 3\n"),
        (formats.JSON, '{\n// a comment\n"Connections": {"Main": "Host=db;Password=SECRET"},}'),
        (formats.YAML, "a: &x\n  password: !!str SECRET # note\nb: *x\ntoken: |\n  SECRET\n"),
        (formats.XML, '<a>\n<add key="ClearTextPassword" value="SECRET" />\n</a>'),
        (formats.XML, "<server><id>main</id><password>SECRET</password></server>"),
        (formats.NETRC, "machine example.com login me password SECRET\n"),
        (formats.PGPASS, "localhost:5432:*:app:SECRET\n"),
        (formats.LINES, "https://me:SECRET@example.com\n"),
    ],
)
def test_each_format_loses_its_secret_and_nothing_else(kind, text):
    expected = text.replace("SECRET", placeholder(b"k", "swordfish"))
    assert served(text.replace("SECRET", "swordfish"), kind) == expected


def test_a_file_is_refused_if_its_own_parser_still_finds_a_secret():
    blind = formats.Format(lambda text: iter(()), json.loads)
    with pytest.raises(ValueError, match="password"):
        served('{"password": "swordfish"}', blind)


@pytest.mark.parametrize(
    ("template", "form"),
    [
        ("sk_live_{alnum:32}", r"sk_live_[A-Za-z0-9]{32}"),
        ("AKIA{upper:16}", r"AKIA[A-Z2-7]{16}"),
        ("{hex:64}", r"[0-9a-f]{64}"),
        ("1{digits:11}", r"[1-9]\d{11}"),
        ("base64:{b64:43}=", r"base64:[A-Za-z0-9]{43}="),
        ("eyJ{url64:20}.eyJ{url64:40}.{url64:43}", r"eyJ\w{20}\.\w{43}\.\w{43}"),
    ],
)
def test_a_placeholder_has_the_length_the_prefix_and_the_alphabet(template, form):
    value = expand(template)
    assert re.fullmatch(form, placeholder(b"k", value)) and placeholder(b"k", value) != value


def test_a_program_can_decode_a_placeholder_as_it_would_the_value():
    assert uuid.UUID(placeholder(b"k", expand("{uuid}")))
    stand_in = placeholder(b"k", base64.urlsafe_b64encode(bytes(range(32))).decode())
    assert base64.b64encode(base64.b64decode(stand_in)).decode() == stand_in


def test_a_placeholder_tells_nothing_of_the_characters_and_depends_on_the_key():
    one, other = (placeholder(key, "aaaaaaaa1111-BBBBBBBB") for key in (b"k", b"l"))
    assert one != other and "-" not in one and len(set(one[:8])) > 4


@given(st.text(min_size=1).map(lambda text: f"{text}x9Q"))
def test_any_password_is_replaced_in_every_format_that_can_spell_it(password):
    data = {"db": {"password": password, "port": 1}}
    for kind, dump, parse in (
        (formats.JSON, json.dumps, json.loads),
        (formats.YAML, yaml.safe_dump, yaml.safe_load),
    ):
        found = parse(served(dump(data), kind))["db"]
        assert found["port"] == 1 and found["password"] != password


@pytest.mark.parametrize(
    ("kind", "text"),
    [(formats.DOTENV, f"# A=x{' ' * 400_000}y"), (formats.JSON, f'{{"{"a" * 60_000}": 1}}')],
    ids=["spaces", "key"],
)
def test_odd_input_does_not_stall_a_reader(kind, text):
    start = time.process_time()
    served(text, kind)
    assert time.process_time() - start < 2
