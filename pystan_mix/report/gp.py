"""Sections that only a Gaussian process has: its truncation, and checks in closed form."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.held_out import Checked
from pystan_mix.gp.posterior import GPPosterior
from pystan_mix.gp.truncation import NEGLIGIBLE
from pystan_mix.report.canvas import BLUE, ORANGE, label, picture
from pystan_mix.report.page import Block, Gallery, Picture, Section, Table, Verdict, status_of
from pystan_mix.report.predictions import calibration_picture, calibration_verdict
from pystan_mix.report.privacy import LabelMask
from pystan_mix.words import number

_MOST_INPUTS_LISTED = 30  # So many fill about a screen.


def left_out_section(checked: Checked, classes: Sequence[object], *, singly: bool) -> Section:
    """Show held-out forecasts' PIT values and log densities. Rows may be left out `singly`."""
    log_density = checked.log_density
    calibration = checked.calibration
    mean = number(log_density.mean())
    text = f"{calibration.summary} Their mean log predictive density is {mean}"
    if singly:
        error = log_density.std() / np.sqrt(len(log_density))
        text += (
            f" ± {number(error, 2)}. Each row is left out in closed form, but the length scales "
            "and other scalars stay at estimates that have seen it, which flatters a fit of few "
            "rows."
        )
    else:
        # Rows that are held out together have like errors, so that standard error would mislead.
        text += "."
    name = "LOO-PIT" if singly else "Held-out PIT"
    blocks: list[Block] = [text, Gallery([calibration_picture(checked, classes, name)])]
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def closed_form_section(fit: GPPosterior) -> Section:
    """Stand in for the section on chains."""
    diagnosis = fit.diagnosis
    points = "Any scales that it learned are point estimates."
    caveat = (
        "Doubt about those estimates is not in the intervals: method='stan' includes it for all "
        "but the length scales."
    )
    if fit.model.has_stated_terms:
        points = "It averages over the sds that it learned."
        caveat = "That average is approximate, and method='stan' samples the posterior itself."
    by_code = {finding.code: finding for finding in diagnosis.findings}
    if "mode_not_found" in by_code:
        answer = "No, short of the mode"
        detail = by_code["mode_not_found"].cause
    elif "interrupted" in by_code:
        answer = "No, interrupted"
        detail = "Only some of the rows have been read."
    elif fit.is_exact:
        answer = "Yes, in closed form"
        detail = f"There are no chains. {points}"
    else:
        answer = "Approximately"
        detail = f"By Laplace's method, with no chains. {points}"
    # With no chains to converge, only a failure is news.
    status = status_of(diagnosis.converged)
    verdict = Verdict("Was the posterior found?", status, answer, detail, not diagnosis.converged)
    text = f"{fit.method_in_words()} The draws are independent. {caveat}"
    return Section("Convergence", [text], verdict)


def truncation_section(fit: GPPosterior) -> Section:
    """Show the prior's share that is omitted after each term, and each input's scale and degree."""
    truncation = fit.truncation
    problems, notes = fit.remarks()
    remarks = [*problems, *notes]
    introduction = str(remarks[0]) if remarks else str(truncation)
    blocks: list[Block] = [introduction, Gallery([_omitted_picture(fit)])]
    if fit.encoder.output_names:
        blocks.append(
            "The shortest length scales, on the model's scale. A short one lets f vary quickly "
            "with that input, and takes more of the terms."
        )
        blocks.append(_length_scale_table(fit))
    assumptions = fit.solver.assumptions()
    if assumptions:
        blocks.append(
            "Of the contraction theorem's assumptions on the number of terms, (A1) "
            f"{_holds(assumptions.a1)} and (A2) {_holds(assumptions.a2)}. They allow fewer terms "
            "than accuracy needs, so breaking them is no fault."
        )

    if problems:
        answer = "Yes"
    elif truncation.beside_noise <= NEGLIGIBLE:
        answer = "No"
    else:
        answer = "A little"
    question = "Did the truncation lose anything?"
    verdict = Verdict(question, status_of(not problems), answer, str(truncation), decisive=False)
    return Section("The truncation", blocks, verdict)


def _omitted_picture(fit: GPPosterior) -> Picture:
    # A share is one less a sum, so below this floor it is only rounding, and may be negative.
    omitted = np.maximum(fit.omitted_by_term(), 1e-14)
    noise_share = fit.omitted.noise_share

    def draw(axes: Axes) -> None:
        terms_kept = np.arange(1, len(omitted) + 1)
        axes.plot(terms_kept, np.log10(omitted), color=BLUE, label="omitted")
        axes.axhline(np.log10(noise_share), color=ORANGE, linestyle="--", label="noise")
        axes.set(xlabel="terms kept", ylabel="log₁₀ of the share of prior variance")
        axes.legend()

    caption = "The omitted variance at the training rows. It should end well below the noise."
    return picture(draw, caption)


def _length_scale_table(fit: GPPosterior) -> Table:
    """List the inputs with the shortest length scales, the shortest first."""
    # A mixed covariance has a second set of length scales, for its rough part.
    lengths, *rough_lengths = fit.solver.length_scales
    mask = LabelMask(fit.encoder)  # It comes before the cut, which could leave half a label.
    columns = {
        "Input": [label(mask.text(name), 200) for name in fit.encoder.output_names],
        "Length scale": [number(length) for length in lengths],
    }
    if rough_lengths:
        columns["Of the rough part"] = [number(length) for length in rough_lengths[0]]
    degrees = fit.solver.degrees()
    if degrees is not None:
        columns["Highest degree"] = [str(degree) for degree in degrees]
    rows = list(zip(*columns.values(), strict=True))
    shortest = np.argsort(lengths, kind="stable")[:_MOST_INPUTS_LISTED]
    return Table(tuple(columns), [rows[index] for index in shortest])


def _holds(met: bool) -> str:
    return "holds" if met else "does not hold"
