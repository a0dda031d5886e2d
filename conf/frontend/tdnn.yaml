# A TDNN bottleneck on the MFCCs, trained on the background speech.
projection: tdnn
