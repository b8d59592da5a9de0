# Table III of the SimBIG paper, with that paper's recipe.
#   offline:  python train.py -m sweep=simbig_maf 'sweep.trial=range(20)' out=search
#   wandb:    wandb sweep sweeps/simbig_maf.yaml, then wandb agent ID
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
  experiment: {value: simbig}
  flow.transforms: {distribution: int_uniform, min: 5, max: 11}
  flow.hidden: {distribution: q_log_uniform_values, min: 256, max: 1024, q: 32}
  flow.blocks: {distribution: int_uniform, min: 2, max: 4}
  flow.dropout: {distribution: q_uniform, min: 0.1, max: 0.2, q: 0.1}
  trainer.batch_size: {distribution: q_uniform, min: 20, max: 100, q: 5}
  trainer.learning_rate: {distribution: q_log_uniform_values, min: 5.0e-6, max: 5.0e-5, q: 1.0e-6}
  seed: {distribution: int_uniform, min: 0, max: 999999999}
  flow.members: {value: 1}
  diagnostics: {value: light}
  trainer.keep_checkpoint: {value: false}
