# The network in bfloat16. Enrolment and scoring keep their precision.
defaults:
  - default
  - _self_

precision: bf16-mixed
