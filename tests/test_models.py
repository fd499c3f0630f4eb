import runpy
from pathlib import Path

import numpy as np

MODELS = Path(__file__).parent.parent / "models"


def test_the_plain_regression_model_agrees_with_fit(capsys):
    runpy.run_path(str(MODELS / "regression.py"), run_name="__main__")
    medians = np.loadtxt(capsys.readouterr().out.splitlines()[1:], usecols=(1, 2))
    # Each logarithm has a posterior sd under 0.35, and each side an ESS over 200.
    assert medians.shape == (3, 2)
    assert np.abs(np.log(medians[:, 0] / medians[:, 1])).max() < 4 * 1.25 * 0.35 * np.sqrt(2 / 200)
