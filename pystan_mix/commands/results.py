"""The folder that `fit` and `demo` write."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.overview import quick_question
from pystan_mix.network.fitting import audited
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.report.formula import stated_formula
from pystan_mix.report.layout import write_report
from pystan_mix.report.privacy import LabelMask
from pystan_mix.storage.files import remove_drafts, replacing
from pystan_mix.storage.saved import save
from pystan_mix.verdict.judge import judged

MODEL = "model.nc"
REPORT = "report.html"
SUMMARY = "summary.json"
# An audit that was not asked for gets this share of the fit's work, so that it never outlasts it.
_AUDIT_SHARE = 0.2


@contextmanager
def claim_folder(out: Path) -> Iterator[None]:
    """Make `out` before the work starts, and keep a second run out of it."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {out} is a file. Name a folder.")
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"Another run is writing to {out}. Wait, or choose another --out."
        ) from None
    try:
        remove_drafts(out)
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
        if is_new:
            # This fails unless the run left the folder empty.
            with suppress(OSError):
                out.rmdir()


def write_results(
    fit: Posterior,
    out: Path,
    began: float,
    extra: dict[str, Any] | None = None,
    audit: bool | None = True,
) -> dict[str, Any]:
    """Save the fit first, so that nothing later can lose it; then audit, report and summarise.

    Unless `audit` says yes or no, the audit is held to a share of the fit's work.
    """
    save(out / MODEL, fit)
    for stale in (SUMMARY, REPORT):
        (out / stale).unlink(missing_ok=True)
    fit_seconds = time.perf_counter() - began
    if isinstance(fit, NetworkPosterior) and fit.network.couples and audit is not False:
        share = _AUDIT_SHARE if audit is None else None
        fit = audited(fit, fit.job.seed, share=share)
    diagnosis = judged(fit, fit.diagnosis)
    save(out / MODEL, fit, diagnosis)
    write_report(fit, out / REPORT)

    summary = _summary(fit, diagnosis) | (extra or {})
    summary["fit_seconds"] = round(fit_seconds, 1)
    summary["seconds"] = round(time.perf_counter() - began, 1)
    with replacing(out / SUMMARY) as draft:
        draft.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    return summary


def _summary(fit: Posterior, diagnosis: Diagnosis) -> dict[str, Any]:
    """Return what summary.json says of the table, then of the model, and then of the checks."""
    calibration = fit.checked.calibration
    columns = fit.encoder.columns
    mask = LabelMask(fit.encoder)
    summary: dict[str, Any] = {
        "estimator": fit.job.estimator,
        "target": fit.target.name,
        "formula": stated_formula(fit),
        "rows_used": fit.rows_used,
        "rows_without_target": fit.rows_dropped,
        "rows_censored": fit.rows_censored,
        "weighting": fit.observations.weighting,
        "columns": {column.name: column.kind for column in columns},
        "column_notes": {column.name: mask.note(column) for column in columns},
        "seed": fit.job.seed,
        "family": fit.family.name,
    }
    if fit.job.labels:
        summary["classes"] = fit.job.labels.classes
    summary |= fit.summary()
    summary |= {
        "verdict": diagnosis.verdict,
        "findings": [asdict(finding) for finding in diagnosis.findings],
        "importance": quick_question(fit).importance().to_dict("index"),
        "converged": diagnosis.converged,
        "convergence": diagnosis.convergence,
        "max_rhat": diagnosis.max_rhat,
        "min_ess": diagnosis.min_ess,
        "calibrated": calibration.calibrated,
        "calibration": calibration.summary,
        "problems": [*diagnosis.problems, *calibration.problems],
        "notes": [*map(mask.table_note, fit.encoder.notes), *diagnosis.notes],
    }
    return mask.throughout(summary)
