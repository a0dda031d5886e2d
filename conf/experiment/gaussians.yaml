# @package _global_
# A sweep of the size of each state's mixture.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.gaussians: 5,10,20,40,80
