import pytest

from motserve import Tracker


@pytest.fixture(params=["adaptive", "motdt"])
def association(request):
    return request.param


@pytest.fixture
def tracker(association):
    return Tracker(association)
