"""The network's report: the shared sections, with its chains and its audit."""

from typing import TYPE_CHECKING

import numpy as np

from pystan_mix.estimators import findings
from pystan_mix.network.audit.measure import unmeasured_audit
from pystan_mix.report.audit import audit_section
from pystan_mix.report.chains import convergence_section
from pystan_mix.report.page import Section, number

if TYPE_CHECKING:
    from pystan_mix.estimators.network import NetworkRegressor


def network_sections(model: "NetworkRegressor") -> list[Section]:
    record = model._record
    chosen = [
        ("Sampler", f"{model.sampler_}. {model.sampler_reason_}"),
        ("Neurons", f"{model.n_neurons_:,}"),
        ("Each chain", f"{record.warmup:,} warm-up steps and {record.draws:,} draws"),
        ("Largest ρ", number(model.rho_)),
    ]
    for name, draws in model._learned_scalars().items():
        median, lower, upper = map(number, np.quantile(draws, [0.5, 0.05, 0.95]))
        chosen.append(
            (f"Learned {name}", f"{median} (90%: {lower} to {upper}), on the model's scale")
        )
    audit = getattr(model, "audit_", None) or unmeasured_audit(model._audited_fit())
    introduction = f"The posterior was sampled by the {model.sampler_} sampler."
    return [
        findings.columns(model),
        *findings.predictive_checks(model),
        findings.effects(model),
        convergence_section(model._monitored(), model.diagnose(), introduction),
        audit_section(audit),
        findings.settings(model, chosen),
    ]
