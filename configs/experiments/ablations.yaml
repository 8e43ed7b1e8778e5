# The paper's ablations at a short budget, on the sentences that have photos.
settings:
  data.only_with_photos: true
  text.merges: 3000
  model: {size: 128, feed_forward: 192, heads: 4, encoder_layers: 3, decoder_layers: 2, dropout: 0.05}
  train: {epochs: 6, consistency: 0, token_dropout: 0, warmup: 150, validate_every: 200}
  train.muon_rate: 0.025
variants:
  graph: multi30k
  text: text-only
  no-exchange: ablations/no-exchange
  all-joined: ablations/all-joined
  shared-weights: ablations/shared-weights
  decoder-reads-both: ablations/decoder-reads-both
  decoder-reads-boxes: ablations/decoder-reads-boxes
