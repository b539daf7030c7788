import asyncio

import pytest


@pytest.fixture(params=["sync", "async"])
def execute(request):
    if request.param == "sync":
        return lambda registry, *args, **kw: registry.execute(*args, **kw)
    return lambda registry, *args, **kw: asyncio.run(registry.aexecute(*args, **kw))
