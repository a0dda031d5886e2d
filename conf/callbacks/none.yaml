# None but the checkpoints, which are always kept.
{}
