# A TDNN bottleneck on the MFCCs, trained on the background speech.
_target_: spkver.frontend.Mfcc
projection: tdnn
