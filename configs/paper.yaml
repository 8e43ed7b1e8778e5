# The published recipe (Yin et al. 2020).
text:
  merges: 10000
  vocabulary: shared
  max_length: 100
vision:  # Features of the paper's kind and size; the authors' own come through `gmnmt import`.
  extractor: microsoft/resnet-50
  layer: null
model:
  encoder: graph
  size: 128
  feed_forward: 256
  heads: 4
  encoder_layers: 3
  decoder_layers: 4
  norm: post
  tie_output: true
  dropout: 0.5
  attention_dropout: 0.5
train:
  updates: 80000
  batch_tokens: 2000
  label_smoothing: 0.1
  warmup: 4000
  betas: [0.9, 0.98]
  epsilon: 1e-9
  validate_every: 2000
search:
  beam: 4
  length_penalty: 0.6
  min_ratio: 0.5
  max_ratio: 2
