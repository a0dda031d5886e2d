# Arguments of Lightning's Trainer. Add others with a plus: +trainer.accumulate_grad_batches=2
max_epochs: 8
devices: 1
precision: 32-true
gradient_clip_val: 5.0
