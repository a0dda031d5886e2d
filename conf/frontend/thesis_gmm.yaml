# The front-end of the thesis's GMM-UBM: 19 cepstra and their deltas, of speech frames only.
_target_: spkver.frontend.Mfcc
sample_rate: 8000
window_ms: 20.0
filters: 20
power: false
low_hz: 0.0
band_pass: [300.0, 3300.0]
cepstra: 19
energy: none
deltas: 1
rasta: true
vad_db: 30.0
pause_ms: null
