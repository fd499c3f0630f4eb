"""Compiling JAX programs once, in float64, from any thread, with a cache on disk."""

import functools
import math
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from jax.experimental.xla_metadata import set_xla_metadata
from numpyro.distributions import Distribution

# NumPyro's handler stack and JAX's cache settings are unlocked globals.
_LOCK = threading.RLock()
_BATCHES = (1024, 8192)
# hbgp fills the cores itself. Splitting one small operation among threads only slows it down.
_OPTIONS: dict[str, Any] = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def compiled(function: Callable[..., Any], heavy: bool = False) -> Callable[..., Any]:
    """Compile ``function(static, *arrays)`` for each `static` value and set of shapes.

    The result takes and returns NumPy arrays, runs in float64, and leaves the caller's JAX
    settings as they were. Unless `heavy`, it runs on the CPU, which is best at long loops of small
    steps.
    """

    @functools.lru_cache(maxsize=64)
    def program(static: Hashable, structure: Any, shapes: tuple[Any, ...]) -> tuple[Any, list[int]]:
        order = list(_leaf_order(structure.unflatten(range(len(shapes)))))

        def ordered(*leaves: Any) -> Any:
            arguments = structure.unflatten(leaves[i] for i in np.argsort(order))
            return function(static, *arguments)

        ordered.__name__ = function.__name__
        with _disk_cache():
            arguments = (jax.ShapeDtypeStruct(*shapes[i]) for i in order)
            return jax.jit(ordered).lower(*arguments).compile(_OPTIONS), order

    @functools.wraps(function)
    def call(static: Hashable, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [np.asarray(leaf) for leaf in leaves]
        arrays = [array.astype(float) if array.dtype == np.float32 else array for array in arrays]
        with jax.enable_x64(True), nullcontext() if heavy else jax.default_device(_processor()):
            with _LOCK:
                run, order = program(static, structure, tuple((v.shape, v.dtype) for v in arrays))
            return jax.tree.map(np.asarray, run(*(arrays[i] for i in order)))

    return call


def accelerated(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compiled`, for dense linear algebra. It runs on JAX's default device, such as a GPU."""
    return compiled(function, heavy=True)


def over_blocks(function: Callable[..., Any], *arrays: Any) -> Any:
    """`jax.vmap`, but on the CPU a loop.

    There a batched LAPACK call waits for XLA's threads, and hangs if all are in such calls.
    """
    return jax.lax.platform_dependent(
        *arrays,
        cpu=lambda *arrays: jax.lax.map(lambda one: function(*one), arrays),
        default=jax.vmap(function),
    )


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have XLA emit one CPU kernel for a loop of small operations, not dispatch each of them.

    That is several times faster. XLA does not check the hint, so it is for plain arithmetic
    only, and never for code that a user supplied.
    """

    @functools.wraps(function)
    def hinted(static: Hashable, *arguments: Any) -> Any:
        result = jax.jit(functools.partial(function, static))(*arguments)
        return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")

    return hinted


def elementwise(program: Callable[..., Any], static: Any, *arrays: np.ndarray) -> np.ndarray:
    """Apply a `compiled` elementwise program to arrays of any shape, in batches of fixed size.

    Axes that the program puts in front are kept.
    """
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    count = math.prod(shape)
    size = _BATCHES[count > 2 * _BATCHES[0]]
    batches = [np.resize(np.broadcast_to(v, shape), (-(-count // size), size)) for v in arrays]
    values = np.concatenate([program(static, *batch) for batch in zip(*batches, strict=True)], -1)
    return values[..., :count].reshape(*values.shape[:-1], *shape)


def _processor() -> str | None:
    return "cpu" if "cpu" in (jax.config.jax_platforms or "cpu") else None  # type: ignore[attr-defined]


def _leaf_order(numbered: Any) -> Iterator[int]:
    # NumPyro flattens a distribution in the order of a set of strings, which changes from one
    # process to the next and would defeat the disk cache.
    for node in jax.tree.leaves(numbered, is_leaf=lambda node: isinstance(node, Distribution)):
        if isinstance(node, Distribution):
            fields = node.gather_pytree_data_fields()
            yield from _leaf_order({name: vars(node).get(name) for name in fields})
        else:
            yield node


@contextmanager
def _disk_cache() -> Iterator[None]:
    settings = {
        "jax_compilation_cache_dir": os.environ.get("HBGP_CACHE_DIR")
        or platformdirs.user_cache_dir("hbgp"),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        _configure(settings)
        yield
    finally:
        _configure(before)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
