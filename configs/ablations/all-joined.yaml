# Every word is joined to every box.
base: multi30k
model:
  exchange: full
