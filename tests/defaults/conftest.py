"""What must hold with no setting is tested here, in each way that a user can get the tools."""

import pytest


@pytest.fixture(params=["strict", "coding", "developer"])
def preset(request):
    """Each preset that can write."""
    return request.param
