"""A posterior is a mixture of one or more flows, in physical units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from scatflow.core.resources import require_memory
from scatflow.core.seeds import stream
from scatflow.models.compression import Projection
from scatflow.models.networks import ConditionalFlow
from scatflow.models.sampling import Sampler
from scatflow.models.scaling import Scaler
from scatflow.models.start import GaussianStart
from scatflow.models.support import Support

DRAWS_AT_ONCE = 2**20
DISAGREEMENT_DRAWS = 128


@dataclass(frozen=True, eq=False)
class Member:
    """One flow, with all that stands between it and physical units."""

    scaler: Scaler
    projection: Projection | None
    support: Support
    start: GaussianStart | None
    flow: ConditionalFlow

    def context(self, x: NDArray) -> NDArray:
        z = self.scaler(x)
        return z if self.projection is None else self.projection(z)

    def target(
        self, theta: NDArray, context: NDArray, means: NDArray | None = None
    ) -> tuple[NDArray, NDArray]:
        """What the flow models, and the log Jacobian from physical units to it."""
        if self.start is None:
            return self.support.to_real(theta)
        return self.start.to_real(theta[:, self.support.varying], context, means)

    def log_prob(self, theta: NDArray, x: NDArray) -> NDArray:
        context = self.context(x)
        rows = max(len(theta), len(x))
        theta, context = (np.broadcast_to(v, (rows, v.shape[1])) for v in (theta, context))
        target, log_jacobian = self.target(theta, context)
        return log_jacobian - self.flow.evaluate(self.flow.loss, target, context)

    def sample(self, x: NDArray, noise: NDArray) -> NDArray:
        """Turn standard normal `noise` (observations, draws, features) into parameters."""
        context = self.context(x)
        u = self._sampler(self.flow.tensor(noise), self.flow.tensor(context)).cpu().numpy()
        if self.start is None:
            return self.support.from_real(u)
        return self.support.with_constants(self.start.from_real(u, context))

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.flow)


@dataclass(frozen=True, eq=False)
class Posterior:
    members: list[Member]
    weights: NDArray

    @classmethod
    def uniform(cls, members: list[Member]) -> "Posterior":
        return cls(members, np.full(len(members), 1 / len(members)))

    @classmethod
    def pooled(cls, parts: list["Posterior"]) -> "Posterior":
        """An equal mixture of mixtures."""
        members = [member for part in parts for member in part.members]
        return cls(members, np.concatenate([part.weights for part in parts]) / len(parts))

    def stacked(self, theta: NDArray, x: NDArray) -> "Posterior":
        return Posterior(self.members, stack(self.member_log_probs(theta, x)))

    def member_log_probs(self, theta: NDArray, x: NDArray) -> NDArray:
        return np.array([member.log_prob(theta, x) for member in self.members])

    def log_prob(self, theta: NDArray, x: NDArray) -> NDArray:
        return mixture_log_prob(self.member_log_probs(theta, x), self.weights)

    def sample(self, x: NDArray, draws: int, rng: np.random.Generator) -> NDArray:
        """Independent draws, shape (observations, draws, parameters)."""
        parameters = len(self.members[0].support.varying)
        require_memory(
            8 * draws * parameters * (len(x) + 4), f"{draws:,} draws for {len(x):,} observations"
        )
        theta = np.empty((len(x), draws, parameters))
        rows = max(DRAWS_AT_ONCE // draws, 1)
        for first in range(0, len(x), rows):
            self._fill(theta[first : first + rows], x[first : first + rows], rng)
        return theta

    def _fill(self, theta: NDArray, x: NDArray, rng: np.random.Generator) -> None:
        chosen = rng.choice(len(self.members), theta.shape[:2], p=self.weights)
        for index, member in enumerate(self.members):
            slots = chosen == index
            counts = slots.sum(1)
            if counts.any():
                shape = (len(x), counts.max(), member.flow.features)
                drawn = member.sample(x, rng.standard_normal(shape, dtype=np.float32))
                theta[slots] = drawn[np.arange(shape[1]) < counts[:, None]]

    def disagreement(self, x: NDArray) -> NDArray:
        """The scatter of the members' means in units of their width, rms over parameters."""
        first = self.members[0]
        # Every row and member gets the same balanced noise, so the value depends on the row alone.
        noise = stream(0, "disagreement").normal(
            size=(DISAGREEMENT_DRAWS // 2, first.flow.features)
        )
        noise = np.broadcast_to([*noise, *-noise], (len(x), DISAGREEMENT_DRAWS, noise.shape[1]))
        moments = []
        for member in self.members:
            theta = member.sample(x, noise)[..., first.support.varying]
            moments.append((theta.mean(1), theta.var(1)))
        means, variances = np.swapaxes(moments, 0, 1)
        offsets = means - np.tensordot(self.weights, means, 1)
        between, within = (np.tensordot(self.weights, v, 1) for v in (offsets**2, variances))
        return np.sqrt((between / np.maximum(within, (1e-6 * first.support.spread) ** 2)).mean(1))


def mixture_log_prob(log_probs: NDArray, weights: NDArray) -> NDArray:
    """Mix log densities of shape (members, rows)."""
    return logsumexp(log_probs, b=weights[:, None], axis=0)


def stack(log_probs: NDArray) -> NDArray:
    """Mixture weights that maximise the held-out log score, from (members, rows) log densities.

    Each member starts with one row to its credit, which steadies the weights on small sets.
    """
    density = np.exp(log_probs - log_probs.max(0))
    weights = np.full(len(density), 1 / len(density))
    for _ in range(300):
        credit = weights * (density / (weights @ density)).sum(1) + 1
        weights = credit / credit.sum()
    return weights
