# %% [markdown]
# `Gmm`, `Hmm` and `Mllr` on plain tensors, checked against hmmlearn. Run it, or open it as cells.

# %%
import torch
from hmmlearn.hmm import GMMHMM
from torch.testing import assert_close

from spkver import Gmm, Hmm, Mllr

torch.manual_seed(0)

# %% A model with three states, each of two Gaussians in four dimensions, and frames drawn from it.
emissions = Gmm(torch.full((3, 2), 0.5).log(), 3 * torch.randn(3, 2, 4), torch.ones(3, 2, 4))
truth = Hmm([[0.8, 0.2, 0.0], [0.0, 0.9, 0.1], [0.3, 0.0, 0.7]], emissions)
frames, states = truth.sample(batch=20, frames=100)
lengths = torch.randint(50, 101, (20,))
print(truth)

# %% Its scores, posteriors and best paths are hmmlearn's.
peer = GMMHMM(3, 2)
peer.n_features = 4
peer.startprob_ = truth.log_initial.double().softmax(0).numpy()
peer.transmat_ = truth.log_transitions.double().softmax(1).numpy()
peer.weights_ = emissions.log_weights.double().softmax(1).numpy()
peer.means_, peer.covars_ = emissions.means.numpy(), emissions.variances.numpy()

first = frames[0, : lengths[0]]
assert_close(float(truth(frames, lengths)[0]), peer.score(first.numpy()), atol=1e-2, rtol=0)
assert_close(
    truth.posteriors(first).numpy(),
    peer.predict_proba(first.numpy()),
    atol=1e-4,
    rtol=0,
    check_dtype=False,
)
assert truth.viterbi(first).states.tolist() == peer.predict(first.numpy()).tolist()

# %% Fit a mixture, and an HMM.
mixture = Gmm.fit(frames.flatten(0, 1), gaussians=6)
fitted = Hmm.fit(frames, lengths, states=3, gaussians=2)
print(mixture, f"{mixture(frames).mean():.2f} a frame")
for name, model in (("true", truth), ("fitted", fitted)):
    print(f"{name} HMM: {model(frames, lengths).sum() / lengths.sum():.2f} a frame")

# %% MLLR follows a new speaker, whose frames are stretched and shifted.
speaker = 1.1 * frames + 0.5
transform = Mllr.fit(truth, speaker, lengths)
gain = transform(truth)(speaker, lengths) - truth(speaker, lengths)
print(transform, f"gains {gain.sum() / lengths.sum():.2f} a frame")
assert (gain > 0).all()

# %% Or go on by gradient descent, as with any module.
optimizer = torch.optim.Adam(fitted.trainable().parameters(), lr=0.05)
for _ in range(20):
    optimizer.zero_grad()
    (loss := -fitted(speaker, lengths).sum() / lengths.sum()).backward()
    optimizer.step()
print(f"after descent: {-loss.item():.2f} a frame")
