import pytest


@pytest.fixture
def run(tools):
    def run(made, args, **options):
        tools.register(made, replace=True)
        return tools.execute(made.name, args, **options)

    return run
