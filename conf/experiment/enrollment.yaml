# @package _global_
# A sweep of the utterances that each speaker enrols with.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      enrollment.utterances: 1,2,3,4,6
