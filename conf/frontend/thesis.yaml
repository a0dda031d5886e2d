# The thesis's telephone-band front-end: 13 cepstra with two orders of deltas.
sample_rate: 8000
cepstra: 12
filters: 24
