"""Numba loops on plain arrays. All private.

Kernels are serial and release the GIL, so that one thread pool can run them. They don't check
bounds, and they use no fast-math: a sample's value must not depend on where in a tile it falls.
Lattices always have three axes here, (z, y, x), with length one on the unused ones.
"""
