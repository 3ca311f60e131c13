"""Bring what an earlier format saved up to the current one. Each step changes its arguments."""

import re
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from pystan_mix.storage.from_format_6 import from_6


def _from_1(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Format 1 had no ceiling on the gain, counted every row, and tuned NUTS without a squeeze."""
    if header["estimator"] != "NetworkRegressor":
        return
    as_then: dict[str, Any] = {
        "gain_ceiling": None,
        "repeats": "keep",
        "trajectory": "nuts",
        "effort": 1.0,
    }
    as_then |= {"prior_medians": [3.0, 3.0, 0.5], "prior_log_sd": 1.5}
    header["settings"] |= as_then
    header["provenance"]["settings"] |= as_then
    header["attributes"] |= {
        f"{name}_": as_then[name] for name in ("gain_ceiling", "repeats", "prior_medians")
    }
    state = tree["sampler_state"].to_dataset()
    narrowest = state["input_metric"].to_numpy().min(axis=1)
    # The step size must suit the new metric, which is wider than the old by at most this.
    widening = 2 / narrowest if header["attributes"]["sampler_"] == "direct" else 7 / narrowest
    state = state.drop_vars("input_metric").assign(step_size=state["step_size"] / np.sqrt(widening))
    if header["attributes"]["sampler_"] == "direct":
        zeros = xr.zeros_like(state["step_size"])
        state = state.assign(squeeze=zeros, leapfrogs=zeros.astype(int))
    tree["sampler_state"] = xr.DataTree(state)


def _from_2(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """In format 2 the Gaussian process counted every row."""
    if header["estimator"] == "TruncatedGPRegressor":
        header["provenance"]["settings"]["repeats"] = header["attributes"]["repeats_"] = "keep"
        header["rows_repeated"] = 0
    for index, member in enumerate(header.get("members", ())):
        _from_2(tree.children[f"member_{index}"], member)
    if "members" in header and "member" in tree["validation"].dims:
        _add_the_stack_to_its_members(tree, header)


def _add_the_stack_to_its_members(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """The first stacks of format 2 had no `spread`, and kept no forecasts of their own."""
    header["settings"]["spread"] = header["provenance"]["settings"]["spread"] = 1.0
    header["attributes"]["spread_"] = 1.0
    old = {name: part.to_numpy() for name, part in tree["validation"].items()}
    weights = old["weight"]
    own = {
        "log_density": logsumexp(old["log_density"], b=weights[:, None], axis=0),
        "mean": weights @ old["mean"],
        "pit": weights @ old["pit"],
    }
    variables = {name: (("model", "row"), np.vstack([old[name], own[name]])) for name in own} | {
        "weight": ("model", np.r_[weights, 1.0]),
        "method": ("model", np.array([*map(str, old["method"]), ""], dtype=object)),
        "interval": (("row", "end"), old["interval"]),
    }
    tree["validation"] = xr.DataTree(xr.Dataset(variables))


def _from_3(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 3 every target was a measurement with normal noise, and no model had a trend."""
    header["labels"] = None
    own = {
        "NetworkRegressor": {"prior": "uniform"},
        "TruncatedGPRegressor": {"covariance": "squared_exponential"},
    }
    if header["estimator"] in own:
        as_then = {"family": "normal", "trend": "auto", **own[header["estimator"]]}
        header["settings"] |= as_then
        header["provenance"]["settings"] |= as_then
        why = "Set by the family argument."
        header["attributes"] |= {"family_": "normal", "family_reason_": why, "trend_": False}
    if "members" in header:
        for settings in (header["settings"], header["provenance"]["settings"]):
            settings |= {"family": "auto", "cv": None}
        why = "It was the only family of the release that made this fit."
        header["attributes"] |= {
            "family_": "normal",
            "family_reason_": why,
            "tails_": None,
            "held_out_by_": "rows",
        }
    for index, member in enumerate(header.get("members", ())):
        _from_3(tree.children[f"member_{index}"], member)


def _from_4(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 4 a stack's spread was the same for every prediction."""
    if "members" in header:
        header["attributes"]["spread_profile_"] = None


def _from_5(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 5 weights were counts, and a stack was one mixture with only its scored rows."""
    if header["estimator"] != "OnlineNetworkRegressor":
        weighted = "weights" in tree["constant_data"]
        for settings in (header["settings"], header["provenance"]["settings"]):
            settings["weighting"] = "counts" if weighted else "auto"
    for name in ("constant_data", "held_constant_data"):
        if name in tree.children and "weights" in tree[name]:
            tree[name].attrs["weighting"] = "counts"
    # The families that "auto" compared were kept only in the sentence about them.
    reason = header["attributes"].get("family_reason_", "")
    if reason.startswith("Left-out log score"):
        header["attributes"]["families_tried_"] = re.findall(
            r"[:,] (\w+) (?:-?\d|nan|-inf)", reason
        )
    if "members" in header:
        header["attributes"] |= {"shape_weights_": None, "moved_share_": 1.0}
        for name in ("constant_data", "observed_data"):
            tree[f"training_{name}"] = tree[name].copy()
    for index, member in enumerate(header.get("members", ())):
        _from_5(tree.children[f"member_{index}"], member)


def _from_7(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 7 there were no formulas, and no family had a function for its zeros."""
    if header["estimator"] != "OnlineNetworkRegressor":
        header["settings"]["formula"] = header["provenance"]["settings"]["formula"] = None
    for term in header.get("terms", {}).values():
        if term["kind"] == "smooth":  # its stand-in had the range of the process itself
            term["range_power"] = 0.0
    if header["estimator"] in ("NetworkRegressor", "TruncatedGPRegressor", "StackedRegressor"):
        header["settings"]["zeros"] = header["provenance"]["settings"]["zeros"] = "auto"
    for index, member in enumerate(header.get("members", ())):
        _from_7(tree.children[f"member_{index}"], member)


def _from_8(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 8 a file held no verdict, and every member of a stack had a posterior."""
    header["verdict"] = None
    if "members" in header:
        header["attributes"]["drawn_shares_"] = None


def _from_9(tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Up to format 9 a stack predicted from all its members' draws.

    An audit's inner chains were CmdStan's at every point, and it predicted nothing from its margin.
    `mala` reweighted its draws. A longer run cannot add to that statistic, so it is set apart.
    """
    if "sample_stats" in tree.children and "weight_ess" in tree["sample_stats"]:
        statistics = tree["sample_stats"].to_dataset()
        tree["reweighting"] = xr.DataTree(statistics[["weight_ess"]])
        tree["sample_stats"] = xr.DataTree(statistics.drop_vars("weight_ess"))
    audit = header.get("audit")
    if audit:
        audit["conditional_mixing"] = audit["inner"][0]["mixing"] if audit["inner"] else None
        if audit["outer"]:
            audit["outer"]["relaxation_by_margin"] = None
    for index, member in enumerate(header.get("members", ())):
        _from_9(tree.children[f"member_{index}"], member)
    if "members" in header:
        header["attributes"]["fewest_draws_"] = None


# The first takes format 1 to 2, and so on.
STEPS = (_from_1, _from_2, _from_3, _from_4, _from_5, from_6, _from_7, _from_8, _from_9)
