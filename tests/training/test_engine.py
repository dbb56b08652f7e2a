import copy

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lookonce import LookonceError
from lookonce.models import build
from lookonce.models.base import Targets
from lookonce.training.cpu_optimization import replace_depthwise_convolutions
from lookonce.training.data.loader import Batch
from lookonce.training.distributed import DistributedContext
from lookonce.training.engine import TrainingEngine
from lookonce.training.muon import Muon
from lookonce.training.recipe import FINE_TUNING, PAPER, SCRATCH

CPU_CONTEXT = DistributedContext(torch.device("cpu"))
each_optimizer = pytest.mark.parametrize("recipe", [FINE_TUNING, SCRATCH, PAPER], ids=lambda recipe: recipe.optimizer)


def make_batch(size=64):
    pixels = torch.randint(256, (2, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    boxes = torch.tensor([[4.0, 4, 30, 40], [20, 10, 60, 50]])
    targets = Targets(torch.tensor([0, 1]), torch.tensor([1, 0]), boxes, torch.tensor([[False, True], [True, True]]))
    return Batch(pixels, targets, np.zeros((2, 4), int))


class FaultInjector(nn.Module):
    """Outputs NaN if its input has one of `failing_dtypes`."""

    def __init__(self):
        super().__init__()
        self.failing_dtypes = []

    def forward(self, features):
        return features * (float("nan") if features.dtype in self.failing_dtypes else 1)


def create_small_engine(recipe, dtype):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 1), FaultInjector(), nn.BatchNorm2d(8), nn.Conv2d(8, 4, 3, bias=False))
    engine = TrainingEngine(network, lambda output, *_: {"loss": output.float().square().mean()}, recipe, CPU_CONTEXT)
    engine.precision.set_dtype(dtype)
    return engine


@each_optimizer
def test_a_non_finite_step_is_skipped_and_training_continues_in_float32(recipe, caplog):
    engine = create_small_engine(recipe, torch.bfloat16)
    initial_state = copy.deepcopy(engine.network.state_dict())
    engine.network[1].failing_dtypes.append(torch.bfloat16)
    engine.run_step(make_batch(), 0.1)
    initial_state["2.num_batches_tracked"] += 1
    torch.testing.assert_close(engine.network.state_dict(), initial_state, rtol=0, atol=0)
    assert engine.collect_losses() == []
    assert "continuing in float32" in caplog.text

    engine.run_step(make_batch(), 0.1)
    assert engine.collect_losses()[0]["loss"] > 0
    assert not torch.equal(engine.network[3].weight, initial_state["3.weight"])

    engine.network[1].failing_dtypes.append(torch.float32)
    engine.run_step(make_batch(), 0.1)
    with pytest.raises(LookonceError, match="diverged"):
        engine.collect_losses()
    assert all(tensor.isfinite().all() for tensor in engine.get_state().values())


def test_a_float16_overflow_lowers_the_loss_scale_and_the_checkpoint_keeps_it():
    engine = create_small_engine(SCRATCH, torch.float16)
    initial_scale = engine.precision.scaler.get_scale()
    engine.network[1].failing_dtypes.append(torch.float16)
    engine.run_step(make_batch(8), 0.1)
    engine.collect_losses()
    restored_engine = create_small_engine(SCRATCH, torch.float16)
    restored_engine.load_state(engine.get_state())
    assert restored_engine.precision.dtype == torch.float16
    assert restored_engine.precision.scaler.get_scale() == initial_scale / 2


class ValueReadRecorder(TorchFunctionMode):
    """Records the Python-level calls that copy a tensor's values to the host."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__", "__index__"):
            self.calls.append(function.__name__)
        return function(*args, **(kwargs or {}))


class DynamicShapeRecorder(TorchDispatchMode):
    """Records the operators whose output shape depends on values, such as nonzero and indexing with a mask."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        is_dynamic = torch.Tag.dynamic_output_shape in operator.tags
        if operator is torch.ops.aten.index.Tensor:
            is_dynamic = any(index is not None and index.dtype == torch.bool for index in args[1])
        if is_dynamic:
            self.calls.append(str(operator))
        return operator(*args, **(kwargs or {}))


def test_a_step_never_waits_for_the_device():
    network = build("dense2-n", 2)
    engine = TrainingEngine(
        network, lambda output, targets, _: network.compute_loss(output, targets, 64), SCRATCH, CPU_CONTEXT
    )
    batch = make_batch()
    with ValueReadRecorder() as reads, DynamicShapeRecorder() as dynamic_operators:
        engine.run_step(batch, 0.1)
        assert reads.calls == []
        assert dynamic_operators.calls == []
        engine.collect_losses()
    assert reads.calls
    assert dynamic_operators.calls


def test_gradient_clipping_works_on_a_device_without_foreach_kernels(monkeypatch):
    """MPS is such a device: clip_grad_norm_(foreach=True) raises there."""
    monkeypatch.setattr("torch.nn.utils.clip_grad._has_foreach_support", lambda *_: False)
    monkeypatch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda *_: False)
    engine = create_small_engine(FINE_TUNING, torch.float32)
    engine.run_step(make_batch(), 0.1)
    assert len(engine.collect_losses()) == 1
    with pytest.raises(RuntimeError, match="foreach"):
        nn.utils.clip_grad_norm_(engine.network.parameters(), 1, foreach=True)


def test_the_stem_is_frozen_only_if_the_recipe_says_so():
    for freeze_stem in (True, False):
        network = build("dense2-n", 2)
        TrainingEngine(network, None, replace(SCRATCH, freeze_stem=freeze_stem), CPU_CONTEXT)
        stem_parameters = [parameter for layer in network.get_stem_layers() for parameter in layer.parameters()]
        assert {parameter.requires_grad for parameter in stem_parameters} == {not freeze_stem}


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (48, 8, 1, 1)])
def test_muon_matches_torch_on_flattened_weights(shape):
    torch.manual_seed(0)
    initial_weights = torch.randn(2, *shape)
    weights = [nn.Parameter(weight.clone(memory_format=torch.channels_last)) for weight in initial_weights]
    matrices = [nn.Parameter(weight.flatten(1).clone()) for weight in initial_weights]
    optimizer = Muon([{"params": weights, "lr": 0.1, "weight_decay": 0.05}], torch.float32)
    reference = torch.optim.Muon(matrices, lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight, matrix in zip(weights, matrices, strict=True):
            weight.grad = torch.randn_like(weight)
            matrix.grad = weight.grad.flatten(1).clone()
        optimizer.step()
        reference.step()
    expected = torch.stack(matrices) - initial_weights.flatten(2)
    actual = (torch.stack(weights) - initial_weights).flatten(2)
    assert (actual - expected).norm() < 0.03 * expected.norm()  # torch iterates in bfloat16


@pytest.mark.parametrize(("kernel_size", "stride", "input_size"), [(5, 1, 9), (3, 2, 8), (5, 2, 7)])
def test_depthwise_gradients_match_torch(kernel_size, stride, input_size):
    reference = nn.Conv2d(4, 4, kernel_size, stride, kernel_size // 2, groups=4)
    replacement = copy.deepcopy(reference)
    replace_depthwise_convolutions(replacement)
    features = torch.randn(3, 4, input_size, input_size, requires_grad=True)
    expected, actual = (
        torch.autograd.grad(layer(features).sin().sum(), [features, *layer.parameters()])
        for layer in (reference, replacement)
    )
    assert type(replacement) is not type(reference)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
