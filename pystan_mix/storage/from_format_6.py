"""The step from format 6, in which a header described no terms, and each model came in two kinds.

The layouts and priors here are those of that format, and must not follow later changes.
"""

from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.draws import arrays
from pystan_mix.core.rows import Rows

Header = dict[str, Any]
# Attributes that only told older behaviour from newer.
_DROPPED = ("family_", "prediction_draws_", "capped_noise_", "spread_holds_mean_", "bent_")
_EXPOSED = ("poisson", "negative_binomial")
_BENT_STEP = 2 / 3  # where the data limit the steps, the bend shortens them by up to this factor


def from_6(tree: xr.DataTree, header: Header) -> None:
    """Describe the family and the terms, and fill in what each model has settled."""
    for index, member in enumerate(header.get("members", ())):
        from_6(tree.children[f"member_{index}"], member)
    attributes = header["attributes"]
    header["family"] = _family(tree, header)
    was_general = "model" in header  # that is, not under plain normal noise
    if "members" in header:
        header["model"] = "stack"
    elif header["estimator"].startswith("Online"):
        header["model"] = "online"
    elif header["estimator"].startswith("Network"):
        header["model"] = "network"
        _network(tree, header, was_general)
    else:
        header["model"] = "gp"
        (_gp_on_rows if was_general else _gp_on_sums)(tree, header)
    if header["family"]["name"] == "gamma" and header["model"] != "stack":
        _gamma_shape(tree, header)
    for name in _DROPPED:
        attributes.pop(name, None)


def _family(tree: xr.DataTree, header: Header) -> Header:
    name = header["attributes"].get("family_", "normal")
    varying = header["provenance"]["settings"].get("noise") == "varying"
    most_noise = None
    if varying:  # one ceiling takes the place of several caps
        ceiling = _noise_ceiling(name, Rows.from_tree(tree).y)
        most_noise = ceiling / header["target"]["spread"] or None
    n_classes = len(header["labels"]["classes"]) if header["labels"] else 0
    return {"name": name, "varying": varying, "n_classes": n_classes, "most_noise": most_noise}


def _noise_ceiling(family: str, y: np.ndarray) -> float:
    """Return one that is high, in the units of y, since these fits were made without it."""
    if family in ("lognormal", "gamma"):
        return max(2.0, 1.5 * float(np.log(y).std()))
    return 4 * float(y.max() / 2 - y.min() / 2)


def _with_exposure(header: Header, terms: Header, functions: list[list[str]]) -> None:
    """Describe these terms, and the exposure of a count."""
    if header["family"]["name"] in _EXPOSED:
        terms["exposure"] = {"kind": "exposure", "scale": None}
        functions[0] = [*functions[0], "exposure"]
    header["terms"] = terms
    header["functions"] = functions


def _n_functions(family: Header) -> int:
    if family["name"] == "categorical":
        return family["n_classes"]
    return 2 if family["varying"] else 1


def _network(tree: xr.DataTree, header: Header, was_general: bool) -> None:
    attributes = header["attributes"]
    attributes["merged_rows_"] = was_general
    _with_exposure(header, {}, [[] for _ in range(_n_functions(header["family"]))])
    state = tree["sampler_state"].to_dataset()
    if attributes.get("bent_") or "step_size" not in state:
        return
    # The chains go on with the bend, so their steps must suit it.
    state = state.assign(step_size=state["step_size"] * _BENT_STEP)
    if "leapfrogs" in state:
        state = state.assign(leapfrogs=np.ceil(state["leapfrogs"] / _BENT_STEP).astype(int))
    tree["sampler_state"] = xr.DataTree(state)


def _gp_on_sums(tree: xr.DataTree, header: Header) -> None:
    header["settings"].setdefault("repeats", "auto")  # which formats 1 and 2 lacked
    attributes = header["attributes"]
    for name in ("rows_unread", "rows_repeated", "length_rows"):
        attributes[f"{name}_"] = header.pop(name)
    estimates = [attributes.pop("amplitude_"), attributes.pop("noise_")]
    tree["mode"] = xr.DataTree(xr.Dataset({"values": ("scalar", estimates)}))

    sums = tree["statistics"]
    squares = float(np.square(sums["projections"]).sum() + sums["residual"])
    size = float(np.sqrt(squares / float(sums["rows"]))) or 1.0

    def prior(name: str, median: float) -> Header:
        argument = header["provenance"]["settings"][name]
        learned = argument == "learn"
        centre = median if learned else argument
        return {"name": name, "centre": centre, "log_sd": 1.5, "learned": learned}

    header["terms"] = {"basis": {"kind": "basis", "scale": prior("amplitude", size)}}
    header["functions"] = [["basis"]]
    header["parameters"] = [prior("noise", 0.3 * size)]


def _gp_on_rows(tree: xr.DataTree, header: Header) -> None:
    attributes = header["attributes"]
    count = _n_functions(header["family"])
    varying = header["family"]["varying"]
    mode = tree["mode"].to_dataset()
    priors = [
        {"name": str(name), "centre": centre, "log_sd": log_sd, "learned": bool(learned)}
        for name, centre, log_sd, learned in zip(
            *(mode[key].to_numpy().tolist() for key in ("scalar", "centre", "log_sd", "learned")),
            strict=True,
        )
    ]
    header["parameters"] = priors[count:]
    tree["mode"] = xr.DataTree(mode.drop_vars(["centre", "log_sd", "learned", "scalar"]))

    # Every function had an amplitude, even with nothing to scale, and its chains have drawn it.
    old = tree["features"].to_dataset()
    del tree["features"]
    place = old[["centres", "widths"]]
    smooth = old[["centres", "widths", "length_scales", "shares", "anchors", "rotation"]]
    tree["smooth"] = xr.DataTree(smooth.rename(anchors="inducing_points"))
    is_linear = attributes["covariance_"] == "linear"
    covariance = "squared_exponential" if is_linear else attributes["covariance_"]
    terms = {"smooth": {"kind": "smooth", "covariance": covariance, "scale": priors[0]}}
    functions = [["smooth"] for _ in range(count)]
    if varying:
        tree["curves"] = xr.DataTree(place.assign(bumps=old["bumps"]))
        terms["curves"] = {"kind": "curves", "scale": priors[1] | {"name": "amplitude"}}
        functions[1] = ["curves"]
    for function in range(count if old["line"].size else 0):
        own = function if varying else 0  # the classes of a label share theirs
        name = f"line_{own}" if own else "line"
        tree[name] = xr.DataTree(place.assign(sds=("sds_0", old["line"].to_numpy()[:, own])))
        terms[name] = {"kind": "line", "scale": None}
        functions[function].append(name)
    _with_exposure(header, terms, functions)

    rows = Rows.from_tree(tree)
    if attributes["repeats_"] == "once":
        attributes["rows_repeated_"] = len(rows) - len(rows.merged(once=True))
    _flatten_remainder(tree, 1 if varying else count)


def _gamma_shape(tree: xr.DataTree, header: Header) -> None:
    """Turn the gamma's noise into its shape, 1 / noise². The arrays change in place."""
    posterior = tree["posterior"].to_dataset()
    state = arrays(tree, "sampler_state") if "sampler_state" in tree.children else {}
    if "noise" in posterior:
        shape = posterior["noise"] ** -2.0
        tree["posterior"] = xr.DataTree(posterior.drop_vars("noise").assign(shape=shape))
    if header["model"] == "network":
        if "scalars" in state:
            place = 2 * _n_functions(header["family"])  # after each variation and gain
            state["scalars"][:, place] **= -2.0
            state["scalar_metric"][:, place] *= 4
        return
    (noise,) = header["parameters"]
    shape_prior = {"name": "shape", "centre": noise["centre"] ** -2, "log_sd": 2 * noise["log_sd"]}
    header["parameters"] = [noise | shape_prior]
    arrays(tree, "mode")["values"][-1] **= -2.0
    if "position" in state and noise["learned"]:
        place = state["position"].shape[1] - tree["mode"]["coefficients"].size - 1
        state["position"][:, place] *= -2
        state["metric"][:, place] *= 4


def _flatten_remainder(tree: xr.DataTree, n_smooth: int) -> None:
    """Lay the random waves of the functions that have any one after another."""
    posterior = tree["posterior"].to_dataset()
    if "remainder" not in posterior:  # a checkpoint from the warm-up
        return
    waves = posterior["remainder"].to_numpy()[:, :, :n_smooth]
    flat = ("chain", "draw", "wave"), waves.reshape(*waves.shape[:2], -1)
    tree["posterior"] = xr.DataTree(posterior.drop_vars("remainder").assign(remainder=flat))
