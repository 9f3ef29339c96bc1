"""Turns kernels written in Python into cubins."""
