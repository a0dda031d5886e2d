# The second layer of wav2vec 2.0, cut down to its principal components.
_target_: spkver.frontend.Pretrained
pretrained: facebook/wav2vec2-base-960h
layer: 2
projection: pca
