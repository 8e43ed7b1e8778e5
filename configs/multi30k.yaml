# The default recipe.
text:
  vocabulary: nested
  merges: 6000
vision:
  box_threshold: 0.7
model:
  encoder_layers: 4
  decoder_layers: 2
  norm: pre
  dropout: 0.1
  attention_dropout: 0.0
train:
  epochs: 7
  updates: null
  batch_tokens: 2048
  pack: true
  rate: 0.006
  embedding_decay: 0.2
  muon_rate: 0.025
  weight_decay: 0.1
  warmup: 400
  cooldown: 0.5
  photo_dropout: 0.1
  hide: {colours: 0.5, people: 0.2, others: 0.03, only_with_box: true}
  validate_every: 3000
search:
  beam: 4
  length_penalty: 1.5
  margin: 2.0
