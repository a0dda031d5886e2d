# Each word is warped onto the speaker's own recordings of it.
_target_: spkver.systems.DtwSystem
