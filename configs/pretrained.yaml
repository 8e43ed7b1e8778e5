# The graph on a frozen T5-base: low-rank adapters and gated messages. See docs/pretrained.md.
vision:
  box_threshold: 0.85
model:
  pretrained: google-t5/t5-base
  dropout: 0.0
train:
  epochs: 1
  updates: null
  batch_tokens: 1024  # The fewest that gives two cores a half each.
  pack: true
  label_smoothing: 0.0
  photo_dropout: 0.1
  rate: 0.002
  warmup: 0
  cooldown: 1.0
  epsilon: 1e-8
  validate_every: 700
search:
  length_penalty: 1.0
  margin: 1.5
  # Not from the training data: the base can translate more than that holds.
  min_ratio: 0.0
  max_ratio: 2.5
  extra_steps: 10
