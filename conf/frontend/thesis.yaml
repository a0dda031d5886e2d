# The thesis's telephone-band front-end: 13 cepstra with two orders of deltas.
_target_: spkver.frontend.Mfcc
sample_rate: 8000
filters: 24
cepstra: 12
deltas: 2
pause_ms: null
