"""Partial AUC on Quijote's marked P(k): ΛCDM against massive neutrinos and w."""

import numpy as np
from runs import arguments, print_means, scatflow

import scatflow as sf

FITTED = 1400


def measure(data, out, detector, seed):
    folder = data / "quijote-pk"
    x, outliers = (np.log10(np.load(folder / f"all_MPk_{name}.npy")) for name in ("LH", "nwLH"))
    theta = np.loadtxt(folder / "latin_hypercube_params.txt")
    np.savez(file := out / "marked.npz", x=x[:FITTED], theta=theta[:FITTED])
    words = ["dataset=table", f"dataset.x={file}", f"dataset.theta={file}", "split.test=0"]
    words += ["task=ood", f"detector={detector}", "diagnostics=light"]
    run = scatflow(
        out / f"{detector}_{seed}", "train", *words, f"seed={seed}", f"split.seed={seed}"
    )
    model = sf.load(run.folder)
    inliers, scores = model.score(x[FITTED:]), model.score(outliers)
    return {
        "partial AUC": sf.partial_auc(inliers, scores),
        "with outliers 600-1999": sf.partial_auc(inliers, scores[600:]),
    }


if __name__ == "__main__":
    given = arguments(__doc__, ["combined", "paper"])
    for name in given.only:
        print_means(name, [measure(given.data, given.out, name, seed) for seed in given.seeds])
