"""GP regression as a plain NumPyro model, beside the same model through `hbgp.fit`.

Run it with ``python models/regression.py``. It fits twenty years of the US Treasury bill rate
(public domain; see hbgp/cli/data).
"""

from importlib.resources import files

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS

import hbgp
from hbgp.model import dense_evidence, local_model

KERNEL = hbgp.kernels.Matern(1.5)
PRIORS = {
    "a": hbgp.hyperpriors.Gamma(2.0, 2.0),  # per year
    "amplitude": dist.HalfNormal(3.0),
    "noise_sd": dist.LogNormal(-1.0, 0.5),
}


def main() -> None:
    table = pd.read_csv(files("hbgp.cli") / "data" / "treasury_bills.csv", comment="#").head(80)
    years, rate = np.arange(len(table)) / 4, table.iloc[:, 1].to_numpy()

    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(local_model), num_warmup=300, num_samples=1000, progress_bar=False)
        mcmc.run(jax.random.key(0), dense_evidence(KERNEL, years, rate), PRIORS)
        plain = {name: np.median(draws) for name, draws in mcmc.get_samples().items()}

    fit = hbgp.fit(years, rate, kernel=KERNEL, priors=PRIORS, experts=1)
    print("posterior median  dense model  hbgp.fit")
    for name, median in plain.items():
        print(f"{name:<16}  {median:11.3f}  {fit.quantiles(name, 0.5).item():8.3f}")
    fit.plot().savefig("regression.png", dpi=60)


if __name__ == "__main__":
    main()
