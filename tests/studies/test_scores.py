import numpy as np
import pytest

from hbgp.studies.scores import Answer, score


def test_pointwise_scores_of_a_worked_example():
    truth = np.array([0.0, 3.0, -1.5, 0.5, 9.0])
    answer = Answer(np.zeros(5), np.ones(5), -np.ones(5), np.array([1, 1, 1, 1, 4.0]), None)
    assert score(answer, truth, points=(0.7,), level=0.9) == pytest.approx(
        {
            "l2_error": np.sqrt((9 + 2.25 + 0.25) / 4),
            "interval_score": 2 + 20 * (2 + 0.5) / 4,
            "pointwise_coverage": 0.5,
            "interval_width": 2,
            "coverage_at_0.7": 0,
            "width_at_0.7": 5,
        }
    )


@pytest.mark.parametrize(("inflate", "in_ball", "in_band"), [(0.4, 0, 0), (1, 1, 0), (2.1, 1, 1)])
def test_a_spike_leaves_the_band_before_the_ball(inflate, in_ball, in_band):
    # Every path is at distance 1 in both norms; the truth is at 0.5 in L2 and at 2 in sup.
    paths = np.random.default_rng(0).choice([-1.0, 1.0], size=(100, 16))
    ones = np.ones(16)
    answer = Answer(0 * ones, ones, -ones, ones, paths).inflated(inflate)
    scores = score(answer, 2 * np.eye(16)[0], points=(), level=0.95)
    assert (scores["ball_coverage"], scores["band_coverage"]) == (in_ball, in_band)
    assert (scores["ball_radius"], scores["band_width"]) == pytest.approx((inflate, 2 * inflate))
