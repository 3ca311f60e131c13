"""What the estimators of labels share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from pystan_mix.estimators.base import Estimator, each_row


class Classifier(ClassifierMixin, Estimator):
    """The base of the estimators whose target is a class."""

    classes_: np.ndarray

    def predict_proba(self, X: Any, *, groups: Any = None, time: Any = None) -> np.ndarray:
        """Return the posterior probability of each class.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`.
        """
        new_rows = self._asked_about(X, groups, time)
        probabilities = each_row(new_rows, lambda law, _: law.probabilities())
        # The fit has ordered classes in their own order, and scikit-learn wants them sorted.
        return probabilities[:, self._current().job.labels.sorting]

    def predict(self, X: Any, *, groups: Any = None, time: Any = None) -> np.ndarray:
        """Return the most probable class.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            One of `classes_` for each row, of shape (rows,).
        """
        likeliest = self.predict_proba(X, groups=groups, time=time).argmax(axis=1)
        return self.classes_[likeliest]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> float:
        """Return the accuracy of `predict`.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: The observed class of each row.
            sample_weight: Each row's weight; by default the fit's column, or equal weights.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            The weighted share of the rows whose class is predicted.
        """
        weights = self._asked_about(X).weights(sample_weight)
        predicted = self.predict(X, groups=groups, time=time)
        return float(accuracy_score(y, predicted, sample_weight=weights))
