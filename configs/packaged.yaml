# The packaged model: German and French, with the pairs that scripts/packaged.py writes.
base: pretrained
data:
  extra:
    - {source: data/packaged/en-de.en, target: data/packaged/en-de.de}
    - {source: data/packaged/en-fr.en, target: data/packaged/en-fr.fr, language: fr}
train:
  epochs: null
  updates: 800
  validate_every: 800
