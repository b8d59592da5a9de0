#!/usr/bin/env bash
# A scaled-down version of the whole SimBIG paper. Run it again to carry on.
# usage: scripts/paper.sh [OUT]
set -euo pipefail
out=${1:-outputs/paper}

# The mock challenge needs N-body halos, so it runs in small periodic boxes.
scatflow train experiment=mock_challenge out="$out/mock_challenge"
scatflow scan experiment=mock_challenge 'cuts=[0,1,2]' out="$out/scan"
scatflow mitigate experiment=mock_challenge out="$out/mitigation"

# The survey has the paper's geometry and fibre collisions, on a coarser mesh.
survey=(dataset=cmass_sgc dataset.hod=narrow dataset.cell=10.5 dataset.survey.n_randoms=500000)
scatflow summarize "${survey[@]}" dataset.simulations=400 dataset.draws=2 summary=wst3d_multipoles \
    summary.k_max=0.125 summary.J=4 summary.Q=1 out="$out/table"
scatflow simulate "${survey[@]}" dataset.simulations=1 dataset.draws=1 dataset.cosmology=quijote \
    dataset.series=observed out="$out/observed"
observed=$out/observed/mock_00000_000.hdf5

search() {
    scatflow train -m sweep=maf 'sweep.trial=range(10)' hydra/launcher=joblib dataset=table \
        dataset.x="$out/table" drop_columns="$2" 'infer=[Omega_m,Omega_b,h,n_s,sigma_8]' \
        out="$out/search_$1"
    scatflow ensemble runs="$out/search_$1" top=5 out="$out/$1"
}
search wst multipoles
search multipoles wst3d

scatflow predict model="$out/wst" input="$observed" out="$out/prediction"
scatflow compare models.WST="$out/wst" models.Multipoles="$out/multipoles" input="$observed" \
    out="$out/comparison"
scatflow plot model="$out/wst" input="$observed" out="$out/wavelets"
