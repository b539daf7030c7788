"""LangChain's own suite for retrievers."""

import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests

from toolkeep.langchain import MemoryRetriever
from toolkeep.memory import SqliteMemory


class TestMemoryRetriever(RetrieversIntegrationTests):
    retriever_constructor = MemoryRetriever
    retriever_query_example = "deploy"

    @pytest.fixture(autouse=True)
    def store(self, tmp_path):
        with SqliteMemory(tmp_path / "m.db") as self._store:
            self._store.save_many(f"deploy on {day}" for day in ("Monday", "Friday", "May", "June"))
            yield

    @property
    def retriever_constructor_params(self):
        return {"store": self._store}
