# Does the photo help? Models and a control at a short budget.
seeds: [1, 2, 3]
settings:
  model: {size: 128, feed_forward: 192, heads: 4, encoder_layers: 3, decoder_layers: 2, dropout: 0.05}
  train: {epochs: 3, consistency: 0, token_dropout: 0, warmup: 200, validate_every: 214}
  train.muon_rate: 0.025
variants:
  text: text-only
  graph: multi30k
  graph-noise: noise-control
  gated-fusion: gated-fusion
  selective-attention: selective-attention
  graph-no-hiding: {base: multi30k, train.hide: {colours: 0, people: 0, others: 0}}
