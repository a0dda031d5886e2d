# @package _global_
# A sweep of MLLR's regression classes.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      adaptation.classes: 1,2,4,8,16,32
