"""Sections that only a Gaussian process has: its truncation, and checks in closed form."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.held_out import Checked
from pystan_mix.gp.posterior import GPPosterior
from pystan_mix.gp.truncation import NEGLIGIBLE
from pystan_mix.report.canvas import BLUE, ORANGE, label, picture
from pystan_mix.report.page import Block, Gallery, Section, Table, Verdict, status_of
from pystan_mix.report.predictions import calibration_picture, calibration_verdict
from pystan_mix.words import number

_MOST_INPUTS_LISTED = 30  # about a screen


def left_out_section(checked: Checked, classes: Sequence[object]) -> Section:
    """Show exact leave-one-out forecasts' PIT values and log densities."""
    pit, log_density, calibration = checked.pit, checked.log_density, checked.calibration
    error = log_density.std() / np.sqrt(len(pit))
    text = (
        f"{calibration.summary} Their mean log predictive density is {number(log_density.mean())} "
        f"± {number(error, 2)}. Each row is left out in closed form, but the length scales and "
        "other scalars stay at estimates that have seen it, which flatters a fit of few rows."
    )
    blocks: list[Block] = [text, Gallery([calibration_picture(checked, classes)])]
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def closed_form_section(diagnosis: Diagnosis, method: str, exact: bool = True) -> Section:
    """Stand in for the section on chains."""
    points = "Any scales that it learned are point estimates."
    answer, detail = "Yes, in closed form", f"There are no chains. {points}"
    if not exact:
        answer, detail = "Approximately", f"By Laplace's method, with no chains. {points}"
    if not diagnosis.converged:
        answer, detail = "No, interrupted", "Only some of the rows have been read."
    verdict = Verdict("Was the posterior found?", status_of(diagnosis.converged), answer, detail)
    text = (
        f"{method} The draws are independent. Doubt about those estimates is not in the intervals: "
        "method='stan' includes it for all but the length scales."
    )
    return Section("Convergence", [text], verdict)


def truncation_section(fit: GPPosterior) -> Section:
    """Show the prior's share that is omitted after each term, and each input's scale and degree."""
    truncation = fit.truncation
    omitted = fit.omitted_by_term()
    noise_share = fit.omitted.noise_share
    problems, notes = fit.remarks()
    assumptions = fit.solver.assumptions()
    lengths, *rough = fit.solver.length_scales
    more = {}
    if rough:
        more["Of the rough part"] = [number(length) for length in rough[0]]
    degrees = fit.solver.degrees()
    if degrees is not None:
        more["Highest degree"] = [str(degree) for degree in degrees]
    inputs = list(zip(fit.encoder.output_names, lengths, *more.values(), strict=True))

    def draw(axes: Axes) -> None:
        counts = np.arange(1, len(omitted) + 1)
        axes.plot(counts, np.log10(np.maximum(omitted, 1e-14)), color=BLUE, label="omitted")
        axes.axhline(np.log10(noise_share), color=ORANGE, linestyle="--", label="noise")
        axes.set(xlabel="terms kept", ylabel="log₁₀ of the share of prior variance")
        axes.legend()

    caption = "The omitted variance at the training rows. It should end well below the noise."
    blocks: list[Block] = [
        str([*problems, *notes, truncation][0]),
        Gallery([picture(draw, caption)]),
    ]
    if inputs:
        shortest = sorted(inputs, key=lambda each: each[1])[:_MOST_INPUTS_LISTED]
        rows = [(label(name, 200), number(scale), *rest) for name, scale, *rest in shortest]
        blocks += [
            "The shortest length scales, on the model's scale. A short one lets f vary quickly "
            "with that input, and takes more of the terms.",
            Table(("Input", "Length scale", *more), rows),
        ]
    if assumptions:
        a1, a2 = ("holds" if met else "does not hold" for met in (assumptions.a1, assumptions.a2))
        blocks.append(
            f"Of the contraction theorem's assumptions on the number of terms, (A1) {a1} and (A2) "
            f"{a2}. They allow fewer terms than accuracy needs, so breaking them is no fault."
        )
    answer = "Yes" if problems else "No" if truncation.beside_noise <= NEGLIGIBLE else "A little"
    question = "Did the truncation lose anything?"
    verdict = Verdict(question, status_of(not problems), answer, str(truncation), decisive=False)
    return Section("The truncation", blocks, verdict)
