"""From lensing maps to a posterior with its verdict, in Python. It takes about a minute."""

import numpy as np

import scatflow as sf

maps = sf.LensingConfig(cosmologies=200, maps=5, shape=[64, 64])
run = sf.train(dataset=maps, infer=["Omega_m", "S_8"])
print(run.text)

# Stand-ins for observations: a new simulated map, and the same with stripes.
new = sf.simulate(dataset=sf.LensingConfig(cosmologies=1, maps=1, shape=[64, 64], seed=1))
clean = np.load(new.folder / "maps_00000.npy")[0]
striped = clean + 0.02 * np.sin(np.arange(64))

model = sf.load(run.folder)
x = model.summarize(np.stack([clean, striped]))
draws, p_values = model.sample(x, 2500, seed=0), model.p_value(x)
for name, theta, p_value in zip(["clean", "striped"], draws, p_values, strict=True):
    print(f"{name}: S8 = {theta[:, 1].mean():.2f} ± {theta[:, 1].std():.2f}, p = {p_value:.2f}")
