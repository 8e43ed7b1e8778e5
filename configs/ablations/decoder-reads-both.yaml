# The decoder attends to boxes too.
base: multi30k
model:
  decoder_reads: both
