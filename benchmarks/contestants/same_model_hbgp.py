"""hbgp on the model that it shares with PyMC."""

import json
import sys
import time

import numpy as np
import numpyro.distributions as dist

import hbgp

data, seed = dict(np.load(sys.argv[1])), int(sys.argv[2])
likelihood = str(data["likelihood"])
priors = {"a": dist.Gamma(2.0, 0.1), "amplitude": dist.HalfNormal(1.0)}
if likelihood == "gaussian":
    priors["noise_sd"] = dist.HalfNormal(2.0)


def sample() -> "hbgp.Fit":
    model = {"kernel": "matern52", "mean": "zero", "priors": priors, "likelihood": likelihood}
    return hbgp.fit(
        data["x"],
        data["y"],
        **model,
        experts=1,
        chains=2,
        warmup=500,
        draws=500,
        seed=seed,
        progress=False,
    )


fit = sample()
posterior = fit.predict(data["grid"])
mean, (lower, upper) = posterior.mean, posterior.interval(0.95)
answered = time.time()

import arviz  # noqa: E402  (the first answer does not need it)

fit.to_arviz()
start = time.perf_counter()
trace = sample().to_arviz()
sampling = time.perf_counter() - start

report = {
    "answered": answered,
    "sampling": sampling,
    "ess": min(arviz.ess(trace, var_names=[name])[name].item() for name in priors),
    "divergences": trace.sample_stats["diverging"].sum().item(),
    "mean": mean.tolist(),
    "width": np.mean(upper - lower),
}
print(json.dumps(report))
