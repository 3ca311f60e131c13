"""The folder that `fit` and `demo` write, and the summary that they print."""

import json
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pystan_mix.core.findings import HEADLINES
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.overview import quick_question
from pystan_mix.network.fitting import audited
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.report.canvas import label
from pystan_mix.report.layout import write_report
from pystan_mix.storage.files import remove_drafts, replacing
from pystan_mix.storage.saved import save
from pystan_mix.tables.names import listed
from pystan_mix.verdict.judge import judged
from pystan_mix.words import number

MODEL, REPORT, SUMMARY = "model.nc", "report.html", "summary.json"
_AUDIT_SHARE = 0.2  # so that it never outlasts the fit that it is a footnote to
_MOST_NAMED = 3


@contextmanager
def claim_folder(out: Path) -> Iterator[None]:
    """Make `out` before the work starts, and keep a second run out of it."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {out} is a file. Name a folder.")
    made = not out.exists()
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
        if made:
            with suppress(OSError):  # only if the run left it empty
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
        fit = audited(fit, fit.job.seed, share=None if audit else _AUDIT_SHARE)
        save(out / MODEL, fit)
    write_report(fit, out / REPORT)
    diagnosis, calibration, columns = (
        judged(fit, fit.diagnosis),
        fit.checked.calibration,
        fit.encoder.columns,
    )
    summary = {
        "estimator": fit.job.estimator,
        "target": fit.target.name,
        "rows_used": fit.rows_used,
        "rows_without_target": fit.rows_dropped,
        "columns": {column.name: column.kind for column in columns},
        "column_notes": {column.name: column.note for column in columns},
        "seed": fit.job.seed,
        "family": fit.family.name,
        **({"classes": fit.job.labels.classes} if fit.job.labels else {}),
        **fit.summary(),
        "verdict": diagnosis.verdict,
        "findings": [asdict(each) for each in diagnosis.findings],
        "importance": quick_question(fit).importance().to_dict("index"),
        "converged": diagnosis.converged,
        "convergence": diagnosis.convergence,
        "max_rhat": diagnosis.max_rhat,
        "min_ess": diagnosis.min_ess,
        "calibrated": calibration.calibrated,
        "calibration": calibration.summary,
        "problems": [*diagnosis.problems, *calibration.problems],
        "notes": [*fit.encoder.notes, *diagnosis.notes],
        **(extra or {}),
        "fit_seconds": round(fit_seconds, 1),
        "seconds": round(time.perf_counter() - began, 1),
    }
    with replacing(out / SUMMARY) as draft:
        draft.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    return summary


def print_summary(
    fit: Posterior, summary: dict[str, Any], out: Path, extra: dict[str, str] | None = None
) -> None:
    rows = f"{summary['rows_used']:,} used"
    if summary["rows_without_target"]:
        rows += f"; {summary['rows_without_target']:,} without a target left out"
    lines = [("Model", f"{fit.title} for {summary['target']}"), ("Rows", rows)]
    for kind, heading in (("number", "Numbers"), ("category", "Categories"), ("date", "Dates")):
        if names := [name for name, read in summary["columns"].items() if read == kind]:
            more = f", and {len(names) - 20:,} more" if len(names) > 20 else ""
            lines.append((heading, ", ".join(names[:20]) + more))
    if logged := [column.name for column in fit.encoder.columns if column.logarithmic]:
        lines.append(("Log scale", f"{listed(logged, 20)}, for spanning many powers of ten"))
    lines += [
        ("Dropped", f"{name}: {summary['column_notes'][name]}")
        for name, read in summary["columns"].items()
        if read == "dropped"
    ]
    if fit.family.name != "normal" or fit.job.settings.get("family", "normal") != "normal":
        lines.append(("Family", f"{fit.family.name}. {summary.get('family_reason', '')}"))
    # The network's reason is all about ρ, which matters only to those who asked for the coupling.
    reason = "" if isinstance(fit, NetworkPosterior) else summary["sampler_reason"]
    lines.append(("Sampler", f"{summary['sampler']}. {reason}"))
    lines += (extra or {}).items()
    lines.append(("Convergence", summary["convergence"]))
    answer = {True: "Calibrated", False: "NOT calibrated", None: "Not established"}
    heading = "Probabilities" if fit.job.labels else "Intervals"
    lines.append((heading, f"{answer[summary['calibrated']]}: {summary['calibration']}"))
    if "audit" in summary and fit.job.settings["sampler"] in ("gibbs", "mala"):
        lines.append(("Theory", f"Log-concavity: {summary['audit']}. {summary['audit_caution']}"))
    if top := [f"{name} ({number(size['mean'])})" for name, size in summary["importance"].items()]:
        lines.append(("Matters most", ", ".join(top[:_MOST_NAMED])))
    lines.append(("Verdict", f"{summary['verdict'].upper()}. {HEADLINES[summary['verdict']]}"))
    lines += [("Problem", f"{each['cause']} {each['cure']}") for each in summary["findings"]]
    lines += [("Note", note) for note in summary["notes"]]
    lines.append(
        ("Time", f"{number(summary['seconds'])} s ({number(summary['fit_seconds'])} s to fit)")
    )
    for heading, text in lines:
        # `label` keeps a column's name from sending control codes to the terminal.
        print(f"{heading:<14}" + f"\n{'':<14}".join(textwrap.wrap(label(text, 2000), 85)))
    print(f"{'Report':<14}{out / REPORT}, beside {MODEL} and {SUMMARY}")
