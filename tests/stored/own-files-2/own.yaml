base: demo
data:
  files:
    train: {source: scenes/train.en, target: scenes/train.de, photos: scenes/train.photos}
    val: {source: scenes/val.en, target: scenes/val.de, photos: scenes/val.photos}
  images: scenes/images
model: {encoder: gated-fusion, size: 8, feed_forward: 8, heads: 2, encoder_layers: 1, decoder_layers: 1}
train: {updates: 24, validate_every: 20, rate: 0.05, warmup: 2, precision: fp32, device: cpu, tensorboard: false}
