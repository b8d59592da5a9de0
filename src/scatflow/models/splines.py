"""nflows' rational-quadratic spline (Durkan et al. 2019), computed without masks or assertions."""

from typing import NamedTuple

import torch
from nflows import transforms
from torch import Tensor
from torch.nn import functional


class Bin(NamedTuple):
    """The piece of the spline that each value falls in, on axes that run from 0 to 1."""

    left: Tensor
    bottom: Tensor
    width: Tensor
    height: Tensor
    slope_left: Tensor
    slope_right: Tensor


class SplineTransform(transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform):
    """Network outputs are taken as (outputs, values), so that each step runs along the values."""

    def _elementwise_forward(self, inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        values = inputs.flatten()
        position = self._position(values)
        left, bottom, width, height, first, last = self._bin(
            position, outputs.view(len(values), -1).T.contiguous(), axis=0
        )
        done = ((position - left) / width).clamp(0, 1)
        rest, slope = 1 - done, height / width
        both = done * rest
        denominator = slope + (first + last - 2 * slope) * both
        result = bottom + height * (slope * done.square() + first * both) / denominator
        steepness = last * done.square() + 2 * slope * both + first * rest.square()
        # At either end the slope is one, which is also that of the tails.
        log_slope = torch.log((slope / denominator).square() * steepness)
        return self._with_tails(values, result).view_as(inputs), log_slope.view_as(inputs).sum(1)

    def invert(self, noise: Tensor, outputs: Tensor) -> Tensor:
        position = self._position(noise)
        left, bottom, width, height, first, last = self._bin(position, outputs, axis=1)
        # In this form the discriminant is a sum of squares, so rounding cannot turn it negative.
        done = ((position - bottom) / height).clamp(0, 1)
        rest, slope = 1 - done, height / width
        half = (first * rest - last * done) / 2
        root = torch.sqrt(half.square() + slope.square() * done * rest)
        fraction = torch.where(
            half >= 0,
            slope * done / (slope * done + half + root),
            (root - half) / (root - half + slope * rest),
        )
        return self._with_tails(noise, left + fraction * width)

    def _bin(self, position: Tensor, outputs: Tensor, axis: int) -> Bin:
        """Look `position` up among the knots of the input (axis 0) or of the output (axis 1)."""
        bins = self.num_bins
        shape, slopes = outputs.split(2 * bins)
        least = position.new_tensor([self.min_bin_width, self.min_bin_height])[:, None, None]
        sizes = torch.addcmul(least, shape.view(2, bins, -1).softmax(1), 1 - least * bins)
        # A product is a faster running sum than cumsum across rows.
        knots = position.new_ones(bins, bins).tril(-1) @ sizes
        index = (position >= knots[axis, 1:]).sum(0, keepdim=True, dtype=torch.uint8).long()
        both = index.expand(2, 1, -1)
        sides = torch.cat([index - 1, index])
        inner = sides.clamp(0, bins - 2)
        learned = functional.softplus(slopes.gather(0, inner)) + self.min_derivative
        return Bin(
            *knots.gather(1, both).squeeze(1),
            *sizes.gather(1, both).squeeze(1),
            *torch.where(sides == inner, learned, 1.0),
        )

    def _position(self, values: Tensor) -> Tensor:
        return (values / (2 * self.tail_bound) + 0.5).clamp(0, 1)

    def _with_tails(self, values: Tensor, position: Tensor) -> Tensor:
        return torch.where(
            values.abs() > self.tail_bound, values, (2 * position - 1) * self.tail_bound
        )
