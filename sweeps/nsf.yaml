# A quick search over spline flows, around the defaults.
#   offline:  python train.py -m sweep=nsf 'sweep.trial=range(20)' out=search
#   wandb:    wandb sweep sweeps/nsf.yaml, then wandb agent ID
#             (in the checkout, with its virtual environment active)
program: train.py
method: random
metric:
  name: validation_score
  goal: maximize
# Only wandb reads this. For your own data, add a line for each override at the end, such as
#   - dataset=table
#   - dataset.x=/data/x.npy
#   - dataset.theta=/data/theta.npy
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - logger=wandb
  - ${args_no_hyphens}
parameters:
  flow.kind: {value: nsf}
  flow.transforms: {distribution: int_uniform, min: 3, max: 6}
  flow.hidden: {distribution: q_log_uniform_values, min: 32, max: 128, q: 16}
  flow.dropout: {distribution: q_uniform, min: 0.05, max: 0.4, q: 0.05}
  trainer.learning_rate: {distribution: log_uniform_values, min: 2.0e-3, max: 8.0e-3}
  trainer.weight_decay: {distribution: log_uniform_values, min: 0.2, max: 2.0}
  seed: {distribution: int_uniform, min: 0, max: 999999999}
  flow.members: {value: 1}
  diagnostics: {value: light}
  trainer.keep_checkpoint: {value: false}
