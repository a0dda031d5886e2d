# The systems of `fusion.members`, with their scores added.
_target_: spkver.systems.FusionSystem
