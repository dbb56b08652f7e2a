"""int8 inference for the linear layers of a transformer, on x86 CPUs.

The scheme is SmoothQuant (Xiao et al., 2023), with one dynamic scale per token and one static scale per output channel.
"""

import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn

MAX_WEIGHT = 63  # without VNNI, pairs of products are summed in int16, which 8-bit weights would saturate
MAX_ACTIVATION = 127
ACTIVATION_ZERO_POINT = 128
EPSILON = 1e-6


def is_int8_supported() -> bool:
    """Return whether this CPU and this build of torch have oneDNN's int8 kernels."""
    return platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()


class Int8Linear(nn.Module):
    """An approximation of `linear`, calibrated on its typical inputs (T, in_features)."""

    def __init__(self, linear: nn.Linear, inputs: Tensor) -> None:
        super().__init__()
        # A few input channels have outliers. Scaling moves half of their range, in log terms, into the weights.
        input_range = inputs.abs().amax(0)
        input_range = input_range.clamp(min=0.1 * float(input_range.median()) + EPSILON)
        self._input_scale = (linear.weight.abs().amax(0).clamp(min=EPSILON) / input_range).sqrt()
        weight = linear.weight / self._input_scale
        self._weight_scale = weight.abs().amax(1).clamp(min=EPSILON) / MAX_WEIGHT
        integer_weight = (weight / self._weight_scale[:, None]).round()
        rounding_error = weight - integer_weight * self._weight_scale[:, None]
        self._bias = linear.bias + rounding_error @ (inputs.mean(0) * self._input_scale)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(integer_weight.to(torch.int8), None)
        self._weight_zero_point = torch.zeros(linear.out_features, dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (..., in_features) to (..., out_features), both float32."""
        inputs = inputs * self._input_scale
        token_range = torch.maximum(inputs.amax(-1, keepdim=True), -inputs.amin(-1, keepdim=True))
        token_scale = token_range.clamp(min=EPSILON) / MAX_ACTIVATION
        integer_inputs = inputs.mul_(1 / token_scale).add_(ACTIVATION_ZERO_POINT + 0.5).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            qx=integer_inputs,
            x_scale=1.0,
            x_zero_point=ACTIVATION_ZERO_POINT,
            qw=self._packed_weight,
            w_scale=self._weight_scale,
            w_zero_point=self._weight_zero_point,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return torch.addcmul(self._bias, outputs, token_scale, out=outputs)


@torch.inference_mode()
def quantize_linear_layers(module: nn.Module, run_calibration: Callable[[], object]) -> None:
    """Replace each nn.Linear in `module` with an Int8Linear. `run_calibration` must run `module` once."""
    names = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}

    def replace_layer(layer: nn.Linear, arguments: tuple[Tensor], _output: Tensor) -> None:
        module.set_submodule(names[layer], Int8Linear(layer, arguments[0].flatten(0, -2)))

    for layer in names:
        layer.register_forward_hook(replace_layer)
    run_calibration()
