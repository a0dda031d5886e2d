# One vector for each phrase, from the network that `embedding.*` names.
_target_: spkver.systems.EmbeddingSystem
