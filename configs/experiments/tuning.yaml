# Twenty minutes of tuning T5-base on Multi30k alone.
seeds: [1, 2, 3]
variants:
  pretrained: pretrained
