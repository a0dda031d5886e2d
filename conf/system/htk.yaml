# HMMs that HTK trained, adapted by MLLR. Give system.trainer.files, and features as HTK made them.
defaults:
  - hmm_mllr
  - _self_

trainer:
  _target_: spkver.interchange.htk_models.HtkModels
  files: ??? # such as [hmm15/macros, hmm15/hmmdefs]
  tiedlist: null
