"""hbgp with every default, called twice."""

import json
import sys
import time

import numpy as np

import hbgp

data = dict(np.load(sys.argv[1]))


def answer() -> dict[str, object]:
    start = time.perf_counter()
    fit = hbgp.fit(data["x"], data["y"], likelihood=str(data["likelihood"]), progress=False)
    posterior = fit.predict(data["grid"])
    posterior.interval(0.95)
    return {
        "call": time.perf_counter() - start,
        "answered": time.time(),
        "experts": fit.n_experts,
        "ok": bool(fit.summary().ok),
        "mean": posterior.mean.tolist(),
    }


print(json.dumps(answer() | {"later_call": answer()["call"]}))
