# One set of weights serves words and boxes.
base: multi30k
model:
  share_modalities: true
