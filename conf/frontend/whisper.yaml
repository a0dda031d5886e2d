# The second layer of Whisper, cut down to its principal components.
_target_: spkver.frontend.Pretrained
pretrained: openai/whisper-tiny
layer: 2
projection: pca
