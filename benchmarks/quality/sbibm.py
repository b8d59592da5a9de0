"""C2ST of the default posterior on four sbibm tasks, from 10,000 simulations."""

import numpy as np
from runs import arguments, print_means, scatflow
from sbibm_tasks import simulate
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier

import scatflow as sf

SIMULATIONS = 10_000
# Neural posterior estimation in Lueckmann et al. (2021), over the same five observations.
PUBLISHED = {
    "two_moons": 0.604,
    "slcp": 0.889,
    "gaussian_linear_uniform": 0.554,
    "gaussian_mixture": 0.629,
}


def c2st(reference, draws, seed):
    """The benchmark's classifier test: 0.5 means that the two cannot be told apart.

    It scores one of the benchmark's five folds, which has the same mean at a fifth of the cost.
    """
    points = (np.vstack([reference, draws]) - reference.mean(0)) / reference.std(0)
    labels = np.repeat([0, 1], [len(reference), len(draws)])
    width = 10 * points.shape[1]
    classifier = MLPClassifier((width, width), max_iter=10_000, random_state=1)
    folds = ShuffleSplit(1, test_size=0.2, random_state=seed)
    return cross_val_score(classifier, points.astype(np.float32), labels, cv=folds).mean()


def measure(data, out, task, seed):
    theta, x, bound = simulate(task, SIMULATIONS, np.random.default_rng(seed))
    np.savez(file := out / f"{task}_{seed}.npz", x=x, theta=theta)
    high = [bound] * theta.shape[1]
    words = ["dataset=table", f"dataset.x={file}", f"dataset.theta={file}", "split.test=0"]
    words += [f"prior.low={[-b for b in high]}", f"prior.high={high}", "diagnostics=light"]
    run = scatflow(out / f"{task}_{seed}", "train", *words, f"seed={seed}")
    model, scores = sf.load(run.folder), []
    for folder in sorted((data / "sbibm" / task).glob("num_observation_*")):
        observation, reference = (
            np.loadtxt(next(folder.glob(f"{name}.csv*")), delimiter=",", skiprows=1)
            for name in ("observation", "reference_posterior_samples")
        )
        scores.append(c2st(reference, model.sample(observation, len(reference), seed)[0], seed))
    return {"C2ST": np.mean(scores), "published": PUBLISHED[task], "CPU s": run.cpu_seconds}


if __name__ == "__main__":
    given = arguments(__doc__, list(PUBLISHED))
    for task in given.only:
        print_means(task, [measure(given.data, given.out, task, seed) for seed in given.seeds])
