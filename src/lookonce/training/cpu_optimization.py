"""Allocator settings and a depthwise convolution that speed up training on the CPU."""

import ctypes
import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

M_TRIM_THRESHOLD = -1  # mallopt(3)
M_MMAP_THRESHOLD = -3


def retain_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, which causes page faults in every step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def replace_depthwise_convolutions(network: nn.Module) -> None:
    """Give a faster backward pass to the depthwise convolutions that are strided or larger than 3x3, in place."""
    for layer in network.modules():
        if type(layer) is not nn.Conv2d or not 1 < layer.groups == layer.in_channels == layer.out_channels:
            continue
        kernel_size = layer.kernel_size[0]
        stride = layer.stride[0]
        is_supported = (
            kernel_size % 2 == 1
            and layer.kernel_size == (kernel_size, kernel_size)
            and layer.stride == (stride, stride)
            and layer.padding == (kernel_size // 2, kernel_size // 2)
            and layer.dilation == (1, 1)
            and layer.padding_mode == "zeros"
        )
        if is_supported and (kernel_size > 3 or stride > 1):
            layer.__class__ = _DepthwiseConv2d  # keeps the parameters and their names


class _DepthwiseConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        output = _DepthwiseFunction.apply(input.to(dtype), self.weight.to(dtype), self.stride[0])
        return output if self.bias is None else output + self.bias.to(dtype)[:, None, None]


class _DepthwiseFunction(torch.autograd.Function):
    """Computes both gradients with forward convolutions, which are faster than torch's backward kernel."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.stride = stride
        return F.conv2d(features, weight, None, stride, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        (output_gradient,) = gradients
        stride = ctx.stride
        batch_size, channel_count, height, width = features.shape
        kernel_size = weight.shape[2]
        padding = kernel_size // 2

        dilated_gradient = output_gradient
        if stride > 1:
            dilated_gradient = torch.zeros_like(features)
            dilated_gradient[..., ::stride, ::stride] = output_gradient
        input_gradient = F.conv2d(dilated_gradient, weight.flip(2, 3), None, 1, padding, 1, channel_count)

        # A filter's gradient is each input plane convolved with that plane's output gradient.
        plane_count = batch_size * channel_count
        planes = features.reshape(1, plane_count, height, width)
        kernels = output_gradient.reshape(plane_count, 1, *output_gradient.shape[2:])
        plane_gradients = F.conv2d(planes, kernels, None, 1, padding, stride, plane_count)
        weight_gradients = plane_gradients[..., :kernel_size, :kernel_size].reshape(batch_size, *weight.shape)
        return input_gradient, weight_gradients.sum(0), None
