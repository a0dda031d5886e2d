# The second layer of Whisper, cut down to its principal components.
pretrained: openai/whisper-tiny
layer: 2
projection: pca
