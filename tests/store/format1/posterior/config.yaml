$type: TrainSettings
seed: 0
dataset:
  $type: TableConfig
  x: /data/table
  theta: null
  groups: null
  columns: null
  parameters: null
summary: null
task: posterior
infer: null
drop_columns: []
j_min: 0.0
prior:
  $type: PriorConfig
  low:
  - 1
  - -1
  high:
  - 2
  - $number: inf
split:
  $type: SplitConfig
  validation: 0.1
  test: 0.1
  seed: 0
flow:
  $type: FlowConfig
  kind: nsf
  transforms: 2
  hidden: 4
  blocks: 1
  activation: silu
  dropout: null
  batch_norm: true
  splines: 1
  bins: 3
  gaussian_start: true
  members: 2
compress:
  $type: CompressConfig
  kind: cca
  scaling: robust
  components: null
  hidden: 128
detector:
  $type: DetectorConfig
  kind: combined
  artefacts: true
trainer:
  $type: TrainerConfig
  schedule: one_cycle
  learning_rate: 0.005
  batch_size: null
  weight_decay: null
  steps: 6
  patience: 20
  max_epochs: null
  checkpoint_seconds: 30.0
  keep_checkpoint: false
diagnostics:
  $type: DiagnosticsConfig
  sbc: true
  ood: true
  figures: false
  draws: 20
  max_rows: 2000
  every_n_epochs: null
  builtin_sets: []
  builtin_simulations: 20
  test_sets: {}
  tolerance: 0.5
  distortions: null
  distorted_maps: null
inliers: null
outliers: null
