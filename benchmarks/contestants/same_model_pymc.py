"""PyMC's Hilbert-space approximation, sampled by nutpie, on the model that it shares with hbgp."""

import json
import sys
import time

import arviz
import numpy as np
import nutpie
import pymc as pm
from threadpoolctl import threadpool_limits

data, seed = dict(np.load(sys.argv[1])), int(sys.argv[2])
BASIS_SIZE = 80

with pm.Model() as model:
    a = pm.Gamma("a", alpha=2.0, beta=0.1)
    amplitude = pm.HalfNormal("amplitude", 1.0)
    process = pm.gp.HSGP(
        m=[BASIS_SIZE], c=1.5, cov_func=amplitude**2 * pm.gp.cov.Matern52(1, ls=1 / a)
    )
    basis, root_spectrum = process.prior_linearized(np.r_[data["x"], data["grid"]][:, None])
    # Evaluated once, and f is never stored: PyMC's fastest form of this model.
    at_x, at_grid = np.split(np.ascontiguousarray(basis.eval()), [len(data["x"])])
    weights = pm.Deterministic("weights", root_spectrum * pm.Normal("whitened", size=BASIS_SIZE))
    f = pm.math.dot(at_x, weights)
    if data["likelihood"] == "gaussian":
        pm.Normal("y", f, pm.HalfNormal("noise_sd", 2.0), observed=data["y"])
    elif data["likelihood"] == "bernoulli":
        pm.Bernoulli("y", logit_p=f, observed=data["y"])
    else:
        pm.Poisson("y", pm.math.exp(f), observed=data["y"])
names = [name for name in ("a", "amplitude", "noise_sd") if name in model.named_vars]
program = nutpie.compile_pymc_model(model)


def sample() -> arviz.InferenceData:
    with threadpool_limits(1):
        return nutpie.sample(
            program, chains=2, tune=500, draws=500, seed=seed, save_warmup=False, progress_bar=False
        )


paths = sample().posterior["weights"].to_numpy().reshape(-1, BASIS_SIZE) @ at_grid.T
mean, (lower, upper) = paths.mean(axis=0), np.quantile(paths, [0.025, 0.975], axis=0)
answered = time.time()

start = time.perf_counter()
trace = sample()
sampling = time.perf_counter() - start

report = {
    "answered": answered,
    "sampling": sampling,
    "ess": min(arviz.ess(trace, var_names=[name])[name].item() for name in names),
    "divergences": trace.sample_stats["diverging"].sum().item(),
    "mean": mean.tolist(),
    "width": np.mean(upper - lower),
}
print(json.dumps(report))
