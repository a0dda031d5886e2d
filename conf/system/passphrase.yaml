# Pass-phrases, with no text and no lexicon: gmm_jfa judges the voice, and a left-to-right HMM
# learnt from each model's enrolment checks the phrase.
_target_: spkver.systems.EigenchannelSystem
usual:
  normalization: snorm
  text: { learnt: true }
