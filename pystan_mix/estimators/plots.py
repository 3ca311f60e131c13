"""The pictures that every estimator draws, on axes that the user may go on to change."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plots:
    """Each method imports the drawing code itself, since matplotlib takes a second to load."""

    def plot_effect(self, column: Any, by: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw `effect`, with its 90% band.

        Args:
            column: Its name, or its position in an array.
            by: A column, for a curve within each of its levels or quartiles.
            ax: The Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.
        """
        from pystan_mix.report import plots

        return plots.plot_effect(self._with_draws(), column, by, ax)

    def plot_importance(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `importance`, with its 90% intervals, for up to 20 columns.

        Args:
            ax: The Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.
        """
        from pystan_mix.report import plots

        return plots.plot_importance(self._with_draws(), self.importance(), ax)

    def plot_predictions(self, ax: "Axes | None" = None) -> "Axes":
        """Draw held-out predictions against what was observed.

        For labels that is the reliability curve, and for censored times the survival curves.

        Args:
            ax: The Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.
        """
        from pystan_mix.report import plots

        return plots.plot_predictions(self._with_draws(), ax)

    # `Estimator` and `Answers` supply these two.

    def _with_draws(self) -> Any:
        raise NotImplementedError

    def importance(self) -> Any:
        raise NotImplementedError
