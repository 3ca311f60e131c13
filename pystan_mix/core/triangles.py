"""LAPACK's routines for lower triangles, called so that other threads can run meanwhile.

SciPy's own wrappers of them hold the interpreter's lock, and most of a closed form's time is spent
there. Each function works in place, on a square array whose rows are contiguous. LAPACK sees its
transpose, and so is told of an upper triangle.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack


def factor(matrix: np.ndarray) -> np.ndarray:
    """Turn the lower triangle of a matrix L L' into L, and clear the rest."""
    if _on_triangle("dpotrf", [b"U"], matrix):
        raise np.linalg.LinAlgError("A covariance is not positive definite.")
    for row in range(0, len(matrix), 64):
        band = matrix[row : row + 64, row:]
        band[:] = np.tril(band)
    return matrix


def invert(root: np.ndarray) -> np.ndarray:
    """Turn L into its inverse."""
    _on_triangle("dtrtri", [b"U", b"N"], root)
    return root


def invert_product(root: np.ndarray) -> np.ndarray:
    """Turn L into the lower triangle of the inverse of L L'."""
    _on_triangle("dpotri", [b"U"], root)
    return root


def times_transpose(rows: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return rows L', as a new array, in half the time of a full product."""
    product = np.array(rows, float, order="C")
    if product.size:
        height, width = map(_whole, product.shape)
        one = ctypes.byref(ctypes.c_double(1))
        arrays = _address(root), width, _address(product), width
        _routine(cython_blas, "dtrmm")(b"L", b"U", b"T", b"N", width, height, one, *arrays)
    return product


def _on_triangle(name: str, flags: list[bytes], matrix: np.ndarray) -> int:
    """Return LAPACK's status, which is 0 if all went well."""
    status = ctypes.c_int(0)
    if matrix.size:
        size = _whole(len(matrix))
        _routine(cython_lapack, name)(*flags, size, _address(matrix), size, ctypes.byref(status))
    return status.value


def _whole(number: int) -> Any:
    return ctypes.byref(ctypes.c_int(number))


def _address(array: np.ndarray) -> ctypes.c_void_p:
    assert array.flags.c_contiguous
    assert array.dtype == float
    return ctypes.c_void_p(array.ctypes.data)


@cache
def _routine(library: Any, name: str) -> Callable[..., None]:
    """Return a routine of SciPy's public Cython interface. ctypes frees the lock to call it."""
    exported = LowLevelCallable.from_cython(library, name)
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(address(exported.function, exported.signature.encode()))
