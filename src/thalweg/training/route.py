"""From the arguments of `minimize` to a model, and from there to the solver that suits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from thalweg.core.checks import finite_floats, is_instance
from thalweg.core.wording import SettingError
from thalweg.core.wording.rules import BatchesWithFullGradient
from thalweg.errors import InputError, is_count, require
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.inputs import make_box
from thalweg.nonlinear.results import FunctionRun
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.training.batches import train
from thalweg.training.constraints import has_masks, is_pair, structured_box
from thalweg.training.diagnosis import FEW_PARAMETERS
from thalweg.training.model import Function, Model
from thalweg.training.numpy_model import NumpyModel
from thalweg.training.oracle import ModelOracle
from thalweg.training.rows import hold_out, keys_of, read_rows
from thalweg.training.steps import Stepper
from thalweg.training.structure import FRAMEWORKS, is_module, is_plain

DEFAULT_BATCH_SIZE = 64  # the usual one for networks: it spreads a call's overhead, and leaves many steps
SMALL_WORK = 1e7  # rows times parameters: up to here, a gradient of all the rows takes milliseconds


@dataclass
class ModelProblem:
    """A Python function with a structured start, a framework or data. The fields are `minimize`'s."""

    f: Callable[..., Any]
    x0: Any
    args: tuple[Any, ...]
    jac: Any
    bounds: Any
    fixed: Any
    data: Any

    def __post_init__(self) -> None:
        self.function = Function(self.f, self.jac, self.args, keys_of(self.data))
        is_flat = is_plain(self.x0) and not is_module(self.x0)
        # Without a framework, a dictionary of numbers reaches the function as a vector, with data or not.
        self.is_structured = self.jac in FRAMEWORKS or not is_flat or is_instance(self.x0, "torch", "Tensor")
        if not self.is_structured:
            self.box = make_box(self.x0, self.bounds, self.fixed)
            self.model = _make_model(self.function, self.box.start)
        else:
            self.model = _make_model(self.function, self.x0)
            self.box = self._make_box(is_flat)
            self.model.hold(self.box)
        self.rows = read_rows(self.data, self.model.place)

    def _make_box(self, is_flat: bool) -> Box:
        structure, start = self.model.structure, self.model.start
        for name, array in zip(structure.names, structure.split(start), strict=True):
            if array.size:
                finite_floats(array, f"the start of {name!r}")
        if is_flat and not is_pair(self.bounds) and not has_masks(self.fixed):  # as for any plain vector
            names = structure.names if isinstance(self.x0, Mapping) else None
            return make_box(start, self.bounds, self.fixed, names)
        return structured_box(structure, start, self.bounds, self.fixed)

    def uses_batches(self, method: Any, batch_size: Any, holdout: Any, needs_all_rows: bool) -> bool:
        """Whether to step on batches. If `needs_all_rows`, only where the user asked for batches."""
        count, size = len(self.rows.positions), len(self.box.start)
        is_word = isinstance(batch_size, str) and batch_size in ("auto", "all")
        require(is_word or is_count(batch_size), "batch_size", "'auto', 'all' or a count from 1", batch_size)
        if not count or holdout is not None:
            return bool(count)
        if not is_word:
            return batch_size < count or method not in ("auto", "newton")
        if batch_size == "all" or method in ("gd", "newton"):
            return False
        is_small = size <= FEW_PARAMETERS or count * size <= SMALL_WORK
        return method == "sgd" or (not needs_all_rows and (self.model.needs_batches or not is_small))

    def train(self, settings: FunctionSettings, batch_size: Any, holdout: Any) -> FunctionRun:
        """Run on batches. The automatic method is Adam, at a rate that trials find."""
        if settings.method == "newton":
            raise InputError("method='newton' takes all the rows. Leave out batch_size and holdout")
        random = np.random.default_rng(settings.random_state)
        seed = int(random.integers(1 << 62))
        rows, held = hold_out(self.rows, holdout, self.function.keys, self.model.place, random)
        count = len(rows.positions)
        if isinstance(batch_size, str):
            batch_size = count if batch_size == "all" or settings.method == "gd" else DEFAULT_BATCH_SIZE
        if settings.method == "gd" and batch_size < count:
            raise SettingError(BatchesWithFullGradient(batch_size, count))
        named = replace(settings, method="adam") if settings.method == "auto" else settings
        assert named.rule is not None
        stepper = Stepper(self.model, named.rule, self.box, rows, min(int(batch_size), count))
        run = train(stepper, held, named, seed)
        if settings.method == "auto":
            run.method = f"auto: Adam on batches of {stepper.batch_size:,}"
        return run

    def oracle_builder(self, hess: Any, hessp: Any) -> Callable[[Box], ModelOracle]:
        """Makes the oracle of all the rows for a box. `hess` and `hessp` get the start's structure."""
        model, rest = self.model, self.function.arguments(list(self.rows.arrays))

        def structured(x: np.ndarray) -> Any:
            return model.parameters(model.vector(x))

        def matrix(x: np.ndarray) -> Any:
            return hess(structured(x), *rest)

        def product(x: np.ndarray, direction: np.ndarray) -> np.ndarray:
            return model.structure.flatten(hessp(structured(x), structured(direction), *rest), "hessp")

        return partial(ModelOracle, model, self.rows, None, hess=hess and matrix, hessp=hessp and product)

    def finish(self, run: FunctionRun) -> FunctionRun:
        """Give the run its parameters in the start's structure, and leave a module at them."""
        theta = self.model.vector(run.x)
        self.model.install(theta)
        if self.is_structured:
            run.structured = self.model.parameters(theta)
        return run


def _make_model(function: Function, start: Any) -> Model:
    if is_module(start) and function.jac != "torch":
        raise InputError('the start is a PyTorch module, so give jac="torch"')
    if function.jac not in FRAMEWORKS:
        return NumpyModel(function, start)
    if find_spec(function.jac) is None:
        raise InputError(f"jac={function.jac!r} needs that library: pip install 'thalweg[{function.jac}]'")
    if function.jac == "jax":
        from thalweg.training.jax_model import JaxModel

        return JaxModel(function, start)
    from thalweg.training.torch_model import ModuleModel, TorchModel

    return ModuleModel(function, start) if is_module(start) else TorchModel(function, start)
