# The packaged model: German and French, with the pairs that scripts/packaged.py writes.
base: pretrained
data:
  extra:
    - {source: data/packaged/tatoeba.en, target: data/packaged/tatoeba.de}
    - {source: data/packaged/generated-de.en, target: data/packaged/generated-de.de}
    - {source: data/packaged/generated-fr.en, target: data/packaged/generated-fr.fr, language: fr}
    - source: data/packaged/captions.en
      target: data/packaged/captions.fr
      photos: data/packaged/captions.photos
      language: fr
vision:  # A box's feature can then be compared with any text.
  extractor: google/siglip2-base-patch16-224
  layer: null
  pooling: attention
model:
  hints: true
train:
  epochs: 2
  photo_dropout: 0.0
  hide: {colours: 0.8, people: 0.2, others: 0.02, only_with_box: true}
  validate_every: 500
