import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu"])
def device(request):
    """Each back end, for small scenes and images."""
    return request.param


@pytest.fixture(params=["cpu"])
def real_device(request):
    """Each back end that is fast enough for large scenes and images."""
    return request.param
