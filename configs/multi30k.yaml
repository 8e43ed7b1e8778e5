# The default recipe.
text:
  vocabulary: nested
model:
  encoder_layers: 4
  decoder_layers: 2
  norm: pre
  dropout: 0.1
  attention_dropout: 0.0
train:
  epochs: 10
  updates: null
  batch_tokens: 2000
  rate: 0.008
  muon_rate: 0.012
  weight_decay: 0.1
  warmup: 400
  cooldown: 0.5
  photo_dropout: 0.1
  hide: {colours: 0.5, people: 0.2, others: 0.03, only_with_box: true}
  validate_every: 1000
search:
  beam: 4
  length_penalty: 1.0
