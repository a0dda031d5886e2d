# The defaults themselves are in spkver/settings/.
defaults:
  - settings
  - corpus: null
  - background: null
  - protocol: null
  - system: hmm_mllr
  - normalization: null
  - frontend: null
  - logger: null
  - loss: softmax
  - optimizer: adamw
  - scheduler: none
  - callbacks: none
  - trainer: default
  - experiment: null
  - override hydra/job_logging: stdout
  - override hydra/launcher: serial
  - override hydra/sweeper: grid
  - _self_

hydra:
  hydra_logging:
    loggers:
      matplotlib:
        level: WARNING
  job_logging:
    root:
      level: WARNING
  output_subdir: null # results.json holds the resolved settings
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: .
  help:
    template: |
      usage: spkver VERB [-m] KEY=VALUE ...

      -m runs every combination of KEY=A,B,C, each in a folder of its own under `out`.
      Add hydra/launcher=local or hydra/launcher=slurm_gpu to run them side by side.

      Recipes and presets, chosen as GROUP=NAME; --config-dir DIR adds your own:

      $APP_CONFIG_GROUPS
      Settings:

      $CONFIG
