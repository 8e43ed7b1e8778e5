# Does the photo help? Five models at a short budget.
seeds: [1, 2, 3]
settings:
  model: {size: 128, feed_forward: 256, encoder_layers: 3, decoder_layers: 2, dropout: 0.05}
  train: {epochs: 4, consistency: 0, token_dropout: 0, warmup: 250, validate_every: 302}
  train.weight_decay: 0.1
  train.embedding_decay: 0.2
variants:
  text: text-only
  graph: multi30k
  graph-noise: noise-control
  gated-fusion: gated-fusion
  selective-attention: selective-attention
