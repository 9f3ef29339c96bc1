from autograd.backends import fast_place, place  # noqa: F401
