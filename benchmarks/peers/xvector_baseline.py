"""Score a protocol with a pretrained speaker embedding, as the neural peer to beat.

usage: xvector_baseline.py DATA_DIR PROTOCOL_DIR OUT_DIR

Writes OUT_DIR/{cosine,wccn}{,_snorm}.scores. Both are cosines about the background's mean; `wccn` first
whitens by the background's within-speaker covariance.
$XVECTOR names the weights: a safetensors file of Espressif's sv_tdnn_tiny, as floats.
"""

import os
import sys
from pathlib import Path

import soundfile
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import normalize, pad
from torch.nn.utils.rnn import pad_sequence
from torchaudio.compliance.kaldi import fbank
from torchaudio.functional import resample


class XVector(nn.Module):
    """Espressif's sv_tdnn_tiny: five time-delay layers, mean and deviation over time, two linear layers."""

    sample_rate = 16000

    def __init__(self, weights=None):
        super().__init__()
        weights = load_file(weights or os.environ["XVECTOR"])
        shapes = [weights[f"layers.{i}.weight"].shape for i in range(7)]
        self.layers = nn.ModuleList(
            nn.Conv1d(inputs, outputs, width, dilation=dilation)
            for (outputs, inputs, width), dilation in zip(shapes, (1, 2, 3, 1, 1, 1, 1))
        )
        self.load_state_dict(weights)

    def hidden(self, waveform, layers):
        """[channels, frames], after so many of the time-delay layers."""
        x = fbank(
            pad(waveform, (0, max(0, 3200 - len(waveform))))[None],
            num_mel_bins=80,
            window_type="hamming",
        )
        x = (x - x.mean(0)).T
        for layer in self.layers[:layers]:
            x = layer(x).relu()
        return x

    def embed(self, waveform):
        x = self.hidden(waveform, 5)
        pooled = torch.cat([x.mean(1), x.std(1)])[:, None]
        return self.layers[6](self.layers[5](pooled).relu())[:, 0]

    def forward(self, waveforms, lengths):
        """[batch, samples] and their lengths, to [batch, 512]."""
        return torch.stack([self.embed(waveform[:n]) for waveform, n in zip(waveforms, lengths)])


class XVectorFrames(XVector):
    """Its fourth layer, as a front-end."""

    def forward(self, waveforms, lengths):
        rows = [
            pad(self.hidden(waveform[:n], 4), (7, 7), "replicate").T
            for waveform, n in zip(waveforms, lengths)
        ]
        return pad_sequence(rows, batch_first=True), lengths.new_tensor([len(row) for row in rows])


def rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def whitening(vectors, speakers):
    """Shrunk halfway to the identity, as the backgrounds are small."""
    speakers = torch.tensor([speakers.index(speaker) for speaker in speakers])
    residuals = torch.cat(
        [(own := vectors[speakers == s]) - own.mean(0) for s in speakers.unique()]
    )
    scatter = residuals.T @ residuals
    values, axes = torch.linalg.eigh(scatter + torch.eye(len(scatter)) * scatter.diag().mean())
    return axes / values.sqrt()


@torch.no_grad()
def main(data, protocol, out):
    network, index, embeddings = XVector(), {}, []
    for name, path in rows(data / "wav.scp"):
        samples, rate = soundfile.read(data / path, dtype="float32")
        index[name] = len(embeddings)
        embeddings.append(
            network.embed(resample(torch.from_numpy(samples), rate, network.sample_rate))
        )
    owner, names = dict(rows(data / "utt2spk")), [name for (name,) in rows(protocol / "background")]
    background, embeddings = [index[name] for name in names], normalize(torch.stack(embeddings))
    centred = normalize(embeddings - embeddings[background].mean(0))
    whitened = normalize(centred @ whitening(centred[background], [owner[name] for name in names]))
    out.mkdir(parents=True, exist_ok=True)
    for system, vectors in {"cosine": centred, "wccn": whitened}.items():

        def models(file, vectors=vectors):
            return {
                m: normalize(vectors[[index[u] for u in own]].mean(0), dim=0)
                for m, *own in rows(protocol / file)
            }

        clients, cohort = models("enroll"), torch.stack(list(models("cohort").values()))
        raw, normalised = [], []
        for model, test, _ in rows(protocol / "trials"):
            a, b = clients[model], vectors[index[test]]
            others = cohort @ torch.stack([a, b], 1)
            raw.append(f"{model} {test} {a @ b:.6f}\n")
            normalised.append(
                f"{model} {test} {((a @ b - others.mean(0)) / others.std(0)).mean():.6f}\n"
            )
        (out / f"{system}.scores").write_text("".join(raw))
        (out / f"{system}_snorm.scores").write_text("".join(normalised))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
