"""The paper's log-concavity claims, measured at a fit."""
