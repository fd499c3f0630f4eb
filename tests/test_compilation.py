import os
import subprocess
import sys

PROGRAM = """
import jax, numpy as np, numpyro.distributions as dist
from hbgp.priors import Prior
before = dict(jax.config.values)
print(Prior(-9, 9, dist.StudentT(3.0, 1.0, 2.0)).log_density(np.zeros(1))[0])
assert jax.config.values == before
"""


def test_the_disk_cache_serves_every_process_and_settings_are_restored(tmp_path):
    results = []
    for hash_seed in "123":
        environment = os.environ | {"HBGP_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": hash_seed}
        results.append(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))
    assert len(set(results)) == 1
    assert len(list(tmp_path.iterdir())) == 1
