# What HCopy computes for MFCC_0_D_A with 24 channels and USEPOWER.
_target_: spkver.frontend.Mfcc
remove_dc: false
filters: 24
low_hz: 0.0
cepstra: 12
cmn: false
deltas: 2
pause_ms: null
