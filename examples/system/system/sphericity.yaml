_target_: sphericity.Sphericity
prior_frames: 50.0
