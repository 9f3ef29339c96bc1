"""The CPU back end: Numba kernels on a pool of threads.

A frame culls clusters, projects those that are left, and then draws each bin from start to finish
on one thread: fill, sort, blend, composite. Start at backend.py and layout.py.
"""
