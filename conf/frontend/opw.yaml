# For the semi-continuous HMM: 30 ms windows; cepstra and energy, with two orders of deltas.
_target_: spkver.frontend.Mfcc
window_ms: 30.0
cepstra: 12
energy: log
deltas: 2
pause_ms: null
