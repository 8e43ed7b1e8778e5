# A small graph model for the generated scenes of `make demo`, which supplies the data.
text:
  merges: 200
  vocabulary: separate
vision:
  extractor: pixels
  layer: null
  resolution: 64
model:
  size: 64
  feed_forward: 128
  encoder_layers: 2
  decoder_layers: 2
  norm: pre
  dropout: 0.05
  attention_dropout: 0.0
train:
  updates: 400
  batch_tokens: 512
  pack: true
  rate: 0.005
  muon_rate: 0.02
  warmup: 50
  cooldown: 0.5
  photo_dropout: 0.05
  validate_every: 100
  tensorboard: false
