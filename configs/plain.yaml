# The default recipe without rotary positions, SwiGLU and shared spelling: a second teacher.
base: multi30k
model:
  feed_forward: 320
  activation: relu
  rotary: false
  dropout: 0.18
train:
  epochs: 24
  spelling_rate: 0
  validate_every: 428
