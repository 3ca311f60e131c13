"""Save each estimator in the current format, after its version has been raised.

Run `python -m tests.saved.add_current` from the root. Existing files are never rewritten.
"""

from pathlib import Path

from pystan_mix.storage.files import FORMAT_VERSION
from tests.estimators.quick import (
    NAMES,
    SAVED_FAMILIES,
    SAVED_SINCE,
    family_fit,
    forecasts,
    mixed_table,
    quick,
    skewed_stack,
)

X, y = mixed_table()
for name in NAMES:
    path = Path(__file__).with_name(f"{name}-{FORMAT_VERSION}.nc")
    if not path.exists():
        model = quick(name).fit(X, y)
        if name == "network":
            model.audit(points=1, draws=50)
        model.save(path)
        model.predict_frame(X).to_csv(path.with_suffix(".csv"), index=False)
for name in (*SAVED_FAMILIES, *SAVED_SINCE):
    path = Path(__file__).with_name(f"{name}-{FORMAT_VERSION}.nc")
    if not path.exists():
        model = family_fit(name)
        model.save(path)
        forecasts(model).to_csv(path.with_suffix(".csv"), index=False)
path = Path(__file__).with_name(f"stack-skewed-{FORMAT_VERSION}.nc")
if not path.exists():
    model = skewed_stack()
    model.save(path)
    forecasts(model).to_csv(path.with_suffix(".csv"), index=False)
