# The default recipe, smaller and shorter.
base: multi30k
model:
  size: 128
  feed_forward: 192
  heads: 4
  dropout: 0.1
train:
  epochs: 7
  token_dropout: 0.03
  muon_rate: 0.025
  weight_decay: 0.1
  embedding_decay: 0.2
  warmup: 500
  validate_every: 749
