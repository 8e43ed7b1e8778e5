# A step of `make best`: the default model goes on with machine-translated captions added.
base: multi30k
seed: 3
data:
  extra: [{source: data/task2.en, target: data/task2.de}]
model:
  dropout: 0.15
train:
  start_from: runs/multi30k
  epochs: 4
  batch_tokens: 3072
  consistency: 0
  token_dropout: 0.08
  rate: 0.004
  muon_rate: 0.015
  spelling_rate: 0.0025
  warmup: 400
  validate_every: 750
