import itertools
import secrets

import pytest

from benchmarks import memory_postgres
from tests.memory.fakes import Words
from toolkeep import CallContext, ConfigError, workspace_tools
from toolkeep.memory import LocalEmbedder, PostgresMemory, SqliteMemory


@pytest.fixture(scope="session")
def server():
    if not memory_postgres.programs():
        pytest.skip(memory_postgres.MISSING)
    with memory_postgres.Server() as running:
        running.dsn = running.new_database()
        yield running


@pytest.fixture
def dsn(server):
    """A database without a store."""
    import psycopg

    with psycopg.connect(server.dsn, autocommit=True) as connection:
        connection.execute("DROP SCHEMA IF EXISTS toolkeep_memory CASCADE")
    return server.dsn


@pytest.fixture
def reader(dsn):
    """Makes a role that may read the store's present tables, and gives its dsn."""
    import psycopg

    def reader():
        role = f"reader{secrets.token_hex(4)}"
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(f"""CREATE ROLE {role};
                GRANT USAGE ON SCHEMA toolkeep_memory TO {role};
                GRANT SELECT ON ALL TABLES IN SCHEMA toolkeep_memory TO {role}""")
        return f"{dsn} options='-c role={role}'"

    return reader


@pytest.fixture(params=["sqlite", "postgres"])
def open_store(request, tmp_path):
    """Opens the test's one store, as often as is wanted. Every such test runs on both kinds."""
    if request.param == "sqlite":
        kind, place = SqliteMemory, tmp_path / "memory.db"
    else:
        kind, place = PostgresMemory, request.getfixturevalue("dsn")
    opened = []

    def open_store(embedder=None, **options):
        opened.append(kind(place, embedder, **options))
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


@pytest.fixture
def words():
    embedder = Words()
    yield embedder
    embedder.awake.set()


@pytest.fixture
def store(open_store, words):
    return open_store(words)


@pytest.fixture
def use(store, ws):
    """Calls a tool on the store, and gives the text."""
    with workspace_tools(
        ws, memory=store, config={"tools": {"shell": {"sandbox": "off"}}}
    ) as tools:

        def use(name, user=None, session=None, **args):
            return tools.execute(name, args, context=CallContext(user, session)).text

        yield use


@pytest.fixture(scope="session")
def model():
    try:
        return LocalEmbedder()
    except ConfigError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the default model can't be fetched: {error}")


@pytest.fixture
def filler():
    """Distinct texts that have nothing to do with any test's query."""
    numbers = itertools.count()
    return lambda count: [f"entry{next(numbers)} item{n % 50} lot{n % 7}" for n in range(count)]
