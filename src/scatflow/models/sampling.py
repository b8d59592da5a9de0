"""Inverting a flow quickly.

nflows runs the whole network once per feature and projects the context for every draw. Here the
context is projected once per observation, and each hidden unit is computed once, as soon as the
features that it sees are known. Arrays are (values, draws), so that the units of one degree are
contiguous rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from nflows import transforms
from torch import Tensor
from torch.nn import functional

from scatflow.models.networks import ConditionalFlow

CPU_VALUES_AT_ONCE = 2**19  # hidden units x draws that stay in cache
CUDA_BYTES_PER_VALUE = 256  # a wide margin for every layer and the splines' temporaries


class Sampler:
    """Maps noise to draws exactly as the flow's own inverse does, for fixed weights."""

    @torch.inference_mode()
    def __init__(self, flow: ConditionalFlow) -> None:
        self.embedding = flow.embedding
        self.hidden = flow.arguments["config"]["hidden"]
        layers = list(flow.transform._transforms)
        self.steps = [
            (order._inverse_permutation, _Inverse(layer))
            for layer, order in zip(layers[::2], layers[1::2], strict=True)
        ][::-1]

    @torch.inference_mode()
    def __call__(self, noise: Tensor, context: Tensor) -> Tensor:
        """Take noise (observations, draws, features) and context (observations, width)."""
        values = CPU_VALUES_AT_ONCE
        if noise.is_cuda:
            values = torch.cuda.mem_get_info(noise.device)[0] // CUDA_BYTES_PER_VALUE
        at_once = max(values // self.hidden, 1)
        rows = max(at_once // noise.shape[1], 1)
        draws = torch.empty_like(noise)
        for block, out, given in zip(
            *(t.split(rows) for t in (noise, draws, context)), strict=True
        ):
            embedded = self.embedding(given)
            offsets = [inverse.project(embedded) for _, inverse in self.steps]
            pieces = -(-block.shape[1] // at_once)
            for piece, target in zip(block.chunk(pieces, 1), out.chunk(pieces, 1), strict=True):
                current = piece.flatten(0, 1).T
                for (order, inverse), offset in zip(self.steps, offsets, strict=True):
                    current = inverse(current[order], offset)
                target.copy_(current.T.unflatten(0, piece.shape[:2]))
        return draws


class _Inverse:
    """One autoregressive transform, with its hidden units sorted by degree."""

    def __init__(self, layer: Any) -> None:
        made = self.made = layer.autoregressive_net
        degrees, self.order = made.initial_layer.degrees.sort(stable=True)
        features = made.initial_layer.in_features
        # Units [ends[i - 1], ends[i]) become known with feature i - 1.
        self.ends = [int((degrees <= degree).sum()) for degree in range(features)]
        self.first = _weight_and_bias(made.initial_layer)[0][self.order]
        self.blocks = []
        for block in made.blocks:
            weight, bias = _weight_and_bias(block.linear, block.batch_norm)
            self.blocks.append((weight[self.order][:, self.order], bias[self.order, None]))
        weight, bias = _weight_and_bias(made.final_layer)
        self.last = weight[:, self.order].unflatten(0, (features, -1))
        self.last_bias = bias.view(features, -1, 1)
        affine = isinstance(layer, transforms.MaskedAffineAutoregressiveTransform)
        self.invert: Callable = partial(_invert_affine, layer) if affine else layer.invert

    def project(self, context: Tensor) -> Tensor:
        """All that the first layer adds to its inputs, shape (units, observations, 1)."""
        made = self.made
        offset = made.activation(made.context_layer(context)) + made.initial_layer.bias
        return offset.T[self.order, :, None]

    def __call__(self, noise: Tensor, offset: Tensor) -> Tensor:
        values = torch.empty_like(noise)
        layers = noise.new_empty(1 + len(self.blocks), len(self.order), noise.shape[1])
        start = 0
        for feature, end in enumerate(self.ends):
            if end > start:
                new = layers[0, start:end]
                torch.mm(self.first[start:end, :feature], values[:feature], out=new)
                new.view(end - start, offset.shape[1], -1).add_(offset[start:end])
                self.made.activation(new, inplace=True)
                for depth, (weight, bias) in enumerate(self.blocks):
                    new = layers[depth + 1, start:end]
                    torch.mm(weight[start:end, :end], layers[depth, :end], out=new)
                    self.made.activation(new.add_(bias[start:end]), inplace=True)
            outputs = (self.last[feature, :, :end] @ layers[-1, :end]).add_(self.last_bias[feature])
            values[feature] = self.invert(noise[feature], outputs)
            start = end
        return values


def _weight_and_bias(linear: Any, norm: Any = None) -> tuple[Tensor, Tensor]:
    """A masked layer, with the batch norm before it folded in."""
    weight = linear.weight * linear.mask
    if norm is None:
        return weight, linear.bias
    gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return weight * gain, linear.bias + weight @ (norm.bias - norm.running_mean * gain)


def _invert_affine(layer: Any, noise: Tensor, outputs: Tensor) -> Tensor:
    return (noise - outputs[1]) / (functional.softplus(outputs[0]) + layer._epsilon)
