"""Priors and simulators of four tasks of Lueckmann et al. (2021), as sbibm 1.1.0 defines them."""

import numpy as np


def two_moons(theta, rng):
    angle = rng.uniform(-np.pi / 2, np.pi / 2, len(theta))
    radius = rng.normal(0.1, 0.01, len(theta))
    a, b = theta.T / np.sqrt(2)
    return np.column_stack(
        [radius * np.cos(angle) + 0.25 - np.abs(a + b), radius * np.sin(angle) + b - a]
    )


def slcp(theta, rng):
    first, second, rho = theta[:, 2] ** 2, theta[:, 3] ** 2, np.tanh(theta[:, 4])
    covariance = np.array([[first**2, rho * first * second], [rho * first * second, second**2]])
    root = np.linalg.cholesky(covariance.transpose(2, 0, 1) + 1e-6 * np.eye(2))
    points = theta[:, None, :2] + rng.normal(size=(len(theta), 4, 2)) @ root.mT
    return points.reshape(len(theta), 8)


def gaussian_linear_uniform(theta, rng):
    return rng.normal(theta, np.sqrt(0.1))


def gaussian_mixture(theta, rng):
    return rng.normal(theta, rng.choice([1.0, 0.1], (len(theta), 1)))


# Each task's simulator, number of parameters and the half-width of its uniform prior.
TASKS = {
    task.__name__: (task, parameters, bound)
    for task, parameters, bound in [
        (two_moons, 2, 1.0),
        (slcp, 5, 3.0),
        (gaussian_linear_uniform, 10, 1.0),
        (gaussian_mixture, 2, 10.0),
    ]
}


def simulate(name, count, rng):
    """Return parameters, data and the prior's half-width."""
    simulator, parameters, bound = TASKS[name]
    theta = rng.uniform(-bound, bound, (count, parameters))
    return theta, simulator(theta, rng), bound
