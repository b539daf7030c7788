"""Which words find which, and which texts count as one."""

import pytest

from tests.memory.fakes import texts
from toolkeep import ConfigError, workspace_tools
from toolkeep.memory import SqliteMemory
from toolkeep.memory._terms import Terms, wording


def finds(query, text, language="english"):
    terms = Terms(language, "")
    return bool(set(terms.of_query(query).terms) & set(terms.of_passage(text)))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        *[(query, "HTTPRetryPolicy") for query in ("http", "retries", "httpretrypolicy")],
        *[("maxSize", "MAX_SIZE"), ("maxsize", "self.max_size"), ("RetryPolicy", "a policy")],
        *[("base", "base64"), ("urls", "parseURLs"), ("größe", "maxGröße"), ("5", "-5")],
        ("resume", "résumé"),
    ],
)
def test_identifiers_match_by_their_parts_and_whole(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(("query", "text"), [("15", "1.5"), ("3", "S3"), ("7", "5f1c0e7a")])
def test_numbers_and_codes_match_no_stranger(query, text):
    assert not finds(query, text)


def test_the_whole_identifier_and_the_right_sign_come_first(open_store):
    store = open_store()
    store.save_many(["HTTPRetryPolicy waits 3 s", "Our policy: retry HTTP", "It is -5", "It is 5"])
    assert store.search("HTTPRetryPolicy")[0].text == "HTTPRetryPolicy waits 3 s"
    assert len(store.search("retry policy")) == 2
    assert texts(store.search("-5")) == ["It is -5", "It is 5"]
    assert texts(store.search("5")) == ["It is 5", "It is -5"]


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        ("german", "Haus", "Häuser"),
        ("french", "cheval", "chevaux"),
        ("french", "payer", "payées"),
        ("spanish", "facturacion", "facturación"),
        ("russian", "новый", "новая"),
    ],
)
def test_a_language_joins_its_inflections(language, query, text):
    assert finds(query, text, language)


def test_the_store_remembers_its_language(open_store):
    open_store(language="German").save("Die Rechnungen sind bezahlt")
    assert len(open_store().search("Rechnung")) == 1
    assert open_store().search("Wo sind die Vulkane?") == []
    with pytest.warns(UserWarning, match="keeps its language, german"):
        assert len(open_store(language="english").search("Rechnung")) == 1


@pytest.mark.filterwarnings("error:.*language")
def test_the_language_comes_from_the_config_too(ws, tmp_path):
    def opened(**table):
        return workspace_tools(
            ws, config={"tools": {"memory": {"path": str(tmp_path / "m.db"), **table}}}
        )

    with pytest.raises(ConfigError, match=r"no stemmer for 'klingon'.*german"):
        opened(language="klingon")
    with pytest.raises(ConfigError, match="no stemmer"):
        SqliteMemory(tmp_path / "m.db", language=5)
    assert not (tmp_path / "m.db").exists()
    opened(language="german").execute("memory_save", {"content": "Die Rechnungen sind bezahlt"})
    assert "bezahlt" in opened().execute("memory_search", {"query": "Rechnung"}).text


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("User prefers tabs", "user  prefers\ntabs.", True),
        ("Tea, no milk !", "TEA,no milk", True),
        ("café…", "cafe\u0301", True),
        ("好。", "好", True),
        *[(a, b, False) for a, b in [("5", "-5"), ("1,5", "1, 5"), ("C", "C#"), ("5", "5%")]],
        *[
            (a, b, False)
            for a, b in [("git add", "git add ."), ("no table", "notable"), ("?", "!")]
        ],
    ],
)
def test_which_texts_have_one_wording(first, second, same):
    assert (wording(first, "") == wording(second, "")) == same
