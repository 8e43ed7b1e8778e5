# The last step of `make best`: the self-trained model returns to the real pairs alone.
base: multi30k
seed: 4
train:
  start_from: runs/self-training
  epochs: 5
  rate: 0.0012
  muon_rate: 0.0045
  spelling_rate: 0.0008
  warmup: 150
  validate_every: 535
