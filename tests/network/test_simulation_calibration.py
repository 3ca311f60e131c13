import pytest
from simulation_calibration import p_values, ranks


@pytest.mark.parametrize(
    ("case", "correct"),
    [
        ("direct", True),
        ("gibbs", True),
        pytest.param("mala", True, marks=pytest.mark.slow),
        ("control: wrong noise", False),
    ],
)
def test_the_truth_ranks_uniformly_among_the_draws(case, correct):
    table = [ranks(case, replication) for replication in range(20)]
    assert (p_values(table).min() > 0.001) == correct, p_values(table)
