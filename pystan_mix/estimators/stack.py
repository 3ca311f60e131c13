"""Mixtures of several models, weighted by how they predict unseen rows."""

from functools import partial
from typing import Any, Self

from pystan_mix.estimators import jobs, stack_members
from pystan_mix.estimators.base import Estimator
from pystan_mix.estimators.classifier import Classifier
from pystan_mix.estimators.regressor import Regressor
from pystan_mix.stack import entries, fitting


class _Stack(Estimator):
    """What the stack's regressor and classifier share."""

    estimators: Any
    cv: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments.

        Args:
            deep: Whether to add each member as `name`, and its own as `name__argument`.

        Returns:
            Their values, by name.
        """
        params = super().get_params(deep=False)
        if not deep:
            return params
        for name, member in entries.by_parameter_name(self.estimators).items():
            of_member = {name: member}
            if isinstance(member, Estimator):
                for argument, value in member.get_params().items():
                    of_member[f"{name}__{argument}"] = value
            # If a member is named like one of the stack's arguments, the argument wins.
            params = of_member | params
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments.

        Args:
            params: New values. `name` replaces a member, and `name__argument` sets one of its own.

        Returns:
            The estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        stack_arguments = super().get_params(deep=False)
        for name in entries.by_parameter_name(self.estimators):
            if name in params and name not in stack_arguments:
                self.estimators = entries.replaced(self.estimators, name, params.pop(name))
        return super().set_params(**params)

    def _current(self) -> Any:
        fit = super()._current()
        # A member may have been lengthened or audited since the stack was fitted.
        members = [jobs.current_fit(member) for member in self.estimators_]
        return fit.with_members(members, self.spread_)

    def _fitted(self, X: Any, y: Any, **row_values: Any) -> Any:
        """Return a new fit. `row_values` are the other arguments of `fit`, by name."""
        stack_members.check_members(self.estimators)
        job, rows = jobs.task(self, X, y, **row_values)
        members_for = partial(stack_members.to_fit, self, job)
        return fitting.fit(job, rows, checkpoint=None, members_for=members_for, cv=self.cv)


class StackedRegressor(_Stack, Regressor):
    """A weighted mixture of its members' predictive distributions.

    Args:
        estimators: "auto", or a list of networks' widths, "gp", "linear" and pystan-mix
            estimators, each alone or in a (name, member) pair.
        family: That of the members which are not estimators: a regressor's, or "auto" or "counts".
        zeros: Whether the chance of a zero has a function of its own. "auto" gives it one if the
            family has no zeros and y has, and lets a choice of family try one.
        cv: The held-out rows: a number of folds, a scikit-learn splitter or a list of (train,
            test) positions; or None for 5 random folds.
        spread: The factor on the mixture's spread about its mean, or "auto".
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        effort: A factor on the networks' budgets.
        formula: The terms, as in "dose + s(age) + f(.) + (1 | clinic)". None is "f(.)", the
            flexible function of every column. The `groups` and the `time` of `fit` add their own.
        weighting: What `sample_weight` means: "counts" of each row, "sampling" weights of which
            only the ratios matter, or "auto" for counts if they are whole numbers.
        scale: Whether to encode and scale the inputs and standardise y, which is then the scale
            of settings such as `noise`; or "unskew", to take in the inputs' long tails too.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        formula_: The terms that were fitted, with any that the groups and the time called for.
        estimators_: The fitted members, with their `names_`, their `weights_` in the mean and
            their `shape_weights_` in the law about it.
        family_: That of the heaviest member in that law, with `zeros_`, and `family_reason_` why.
        horizon_: For censored times, the end of the follow-up, up to which effects count y.
        spread_: The factor that was used.
        seconds_: How long each member took, without its folds.
        datatree_: Its "validation" group has the held-out forecasts.
    """

    def __init__(
        self,
        estimators: Any = "auto",
        *,
        family: str = "auto",
        zeros: bool | str = "auto",
        cv: Any = None,
        spread: float | str = "auto",
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        *,
        trials: Any = None,
        event: Any = None,
        time: Any = None,
    ) -> Self:
        """Fit each member to all the rows, forecast rows that it has not seen, and weigh it.

        Each value for a row may be given as the name of a column of X. That column is then no
        input of f, and is read again from every X that the fit is asked about.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: Each row's weight, which means what `weighting` says, (rows,).
            exposure: The factor on each row's mean, for counts and positive amounts, (rows,).
            censored: 1 or true where y is only a lower bound, -1 where an upper one, and else 0.
            groups: A label for each row, or several columns of them. Each group gets an effect, and
                the checks hold out whole groups.
            trials: The number of which each row's y is the successes, (rows,).
            event: The reverse of `censored`: true where the time was observed; or "column=value".
            time: A number or a date for each row. The fit adds a trend, seasons and correlated
                errors, and the checks forecast later rows from earlier.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        fit = self._fitted(
            X,
            y,
            sample_weight=sample_weight,
            exposure=exposure,
            censored=censored,
            groups=groups,
            trials=trials,
            event=event,
            time=time,
        )
        return self._hold(fit)


class StackedClassifier(_Stack, Classifier):
    """A weighted mixture of its members' probabilities of each class.

    Args:
        estimators: "auto", or a list of networks' widths, "gp", "linear" and pystan-mix
            estimators, each alone or in a (name, member) pair.
        family: That of the members which are not estimators: a classifier's, or "auto".
        cv: The held-out rows: a number of folds, a scikit-learn splitter or a list of (train,
            test) positions; or None for 5 random folds.
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        effort: A factor on the networks' budgets.
        formula: The terms, as in "dose + s(age) + f(.) + (1 | clinic)". None is "f(.)", the
            flexible function of every column. The `groups` and the `time` of `fit` add their own.
        weighting: What `sample_weight` means: "counts" of each row, "sampling" weights of which
            only the ratios matter, or "auto" for counts if they are whole numbers.
        scale: Whether to encode and scale the inputs; or "unskew", to take in long tails too.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        formula_: The terms that were fitted, with any that the groups and the time called for.
        classes_: The labels, sorted, as `predict_proba` has them.
        levels_: The same in their own order, if y was an ordered category.
        estimators_: The fitted members, with their `names_` and `weights_`.
        family_: That of the heaviest member, and `family_reason_` why.
        seconds_: How long each member took, without its folds.
        datatree_: Its "validation" group has the held-out forecasts.
    """

    def __init__(
        self,
        estimators: Any = "auto",
        *,
        family: str = "auto",
        cv: Any = None,
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Fit each member to all the rows, forecast rows that it has not seen, and weigh it.

        Each value for a row may be given as the name of a column of X. That column is then no
        input of f, and is read again from every X that the fit is asked about.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The class of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: Each row's weight, which means what `weighting` says, (rows,).
            groups: A label for each row, or several columns of them. Each group gets an effect, and
                the checks hold out whole groups.
            time: A number or a date for each row. The fit adds a trend, seasons and correlated
                errors, and the checks forecast later rows from earlier.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        fit = self._fitted(X, y, sample_weight=sample_weight, groups=groups, time=time)
        return self._hold(fit)
