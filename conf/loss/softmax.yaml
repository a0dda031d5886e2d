# Each test should score highest under its own speaker.
_target_: spkver.training.losses.Softmax
margin: 0.0
