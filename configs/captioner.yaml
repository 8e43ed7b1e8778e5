# NeuralTalk2's captioner on a frozen vision model.
data:
  target: en
text:
  merges: 0
  vocabulary: separate
  min_count: 6
  max_length: 16
vision:
  layer: null
model:
  task: captioning
  size: 512
  decoder_layers: 1
  dropout: 0.5
train:
  epochs: 8
  updates: null
  batch_tokens: 1500
  label_smoothing: 0.0
  rate: 4e-4
  warmup: 0
  betas: [0.8, 0.999]
  epsilon: 1e-8
  clip_value: 0.1
  validate_every: 400
search:
  beam: 3
  length_penalty: 0.0
  min_ratio: 0.5
  max_ratio: 2
  extra_steps: 15  # With the two that any source gets: 16 words and the end token.
