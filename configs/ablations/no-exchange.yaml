# Words and boxes send each other nothing.
base: multi30k
model:
  exchange: none
