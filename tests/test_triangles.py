"""LAPACK's routines, as they are called without the interpreter's lock, against NumPy."""

import numpy as np
import pytest

from pystan_mix.core import triangles


@pytest.mark.parametrize("size", [0, 1, 70, 150])
def test_they_agree_with_numpy(size):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(size + 5, size))
    matrix = rows.T @ rows + np.eye(size)
    root = triangles.factor(matrix.copy())
    np.testing.assert_allclose(root, np.linalg.cholesky(matrix), atol=1e-12)
    np.testing.assert_allclose(triangles.invert(root.copy()), np.linalg.inv(root), atol=1e-12)
    inverse = triangles.invert_product(root.copy())
    np.testing.assert_allclose(inverse, np.tril(np.linalg.inv(matrix)), atol=1e-12)
    product = triangles.times_transpose(np.asfortranarray(rows), root)
    np.testing.assert_allclose(product, rows @ root.T, atol=1e-10)


def test_a_matrix_that_has_no_factor_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        triangles.factor(np.array([[1.0, 2.0], [2.0, 1.0]]))
