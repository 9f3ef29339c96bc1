"""The kernels, one file a stage, in the Python of `toolchain/dialect.py`."""
