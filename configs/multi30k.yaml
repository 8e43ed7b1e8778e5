# The default recipe: the paper's model, tuned on validation data for BLEU a minute.
text:
  vocabulary: nested
vision:
  box_threshold: 0.85  # Few boxes a phrase, as in Entities, on which the model trains.
model:
  size: 160
  feed_forward: 240
  activation: swiglu
  heads: 5
  encoder_layers: 4
  decoder_layers: 4
  norm: pre
  rotary: true
  dropout: 0.2
  attention_dropout: 0.0
train:
  epochs: 25
  updates: null
  batch_tokens: 2048
  pack: true
  consistency: 1.5
  token_dropout: 0.05
  photo_dropout: 0.1
  hide: {colours: 0.6, people: 0.2, others: 0.03, only_with_box: true}
  rate: 0.006
  muon_rate: 0.022
  spelling_rate: 0.004
  weight_decay: 0.08
  embedding_decay: 0.15
  warmup: 900
  cooldown: 0.7
  validate_every: 1070
search:
  length_penalty: 1.5
  margin: 2.0
