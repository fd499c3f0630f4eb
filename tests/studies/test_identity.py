import os
import subprocess
import sys

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import transforms

from hbgp import hyperpriors, kernels
from hbgp.studies import Curve
from hbgp.studies.identity import digest


def descriptions():
    return [
        Curve("mine", lambda x: np.sin(x)),
        Curve("mine", lambda x: np.sin(2 * x)),
        Curve("mine", lambda x: np.sin(x), (0, 2)),
        dist.HalfNormal(1.0),
        dist.HalfNormal(2.0),
        dist.HalfCauchy(1.0),
        dist.TransformedDistribution(dist.Normal(), transforms.ExpTransform()),
        dist.TransformedDistribution(dist.Normal(), transforms.SoftplusTransform()),
        dist.TransformedDistribution(dist.HalfNormal(), transforms.PowerTransform(2.0)),
        dist.TransformedDistribution(dist.HalfNormal(), transforms.PowerTransform(3.0)),
        dist.Uniform(1, 200),
        dist.LogNormal(0, 2),
        hyperpriors.Gamma(2, 1),
        hyperpriors.Gamma(2, 1, high=9),
        hyperpriors.InverseGamma(2, 1),
        hyperpriors.RateAdaptive(),
        hyperpriors.RateAdaptive(D=2),
        hyperpriors.Oracle(1),
        hyperpriors.Oracle(2),
        kernels.Matern(0.5),
        kernels.Matern(1.5),
    ]


def test_digests_tell_descriptions_apart_but_not_copies():
    digests = [digest(value) for value in descriptions()]
    assert len(set(digests)) == len(digests)
    assert digests == [digest(value) for value in descriptions()]


def test_digests_are_the_same_in_another_process():
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    assert printed.strip() == digest(descriptions())


def test_digests_are_those_that_existing_checkpoints_hold():
    parts = [dist.Gamma(np.array([2.0, 3.0]), 1), Curve("mine", lambda x: 2 * x)]
    stored = "9b8a92fef99359296cf40ff13252c684cba1a578e7786a3cbdfeb8a863a052d0"
    assert digest([*parts, np.float32(2), np.int64(3)]) == stored


if __name__ == "__main__":
    print(digest(descriptions()))
