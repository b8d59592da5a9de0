$type: SummarizeSettings
seed: 0
dataset:
  $type: MapsConfig
  noise: null
  draws: 1
  seed: 0
  x: /data/maps.npy
  theta: /data/theta.csv
  groups: null
  mask: /data/mask.npy
  parameters: null
  pixel: 2.0
summary:
  $type: MapSummaryConfig
  statistics:
  - wst2d
  J: 2
  L: 2
  unmasked_average: false
  reduce: false
  bins: 16
  j_min: 0
