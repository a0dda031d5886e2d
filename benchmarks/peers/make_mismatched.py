"""Copy a data directory, with a channel of its own for each enrolment and each other utterance.

usage: make_mismatched.py DATA_DIR OUT_DIR [SEED]

The open corpora hold one session and one microphone per speaker, so a system can score well on
them by recognising the microphone. This copy takes that cue away: a smooth random equaliser
(about +-6 dB), a gain of -12 to 0 dB, and coloured noise at 20 to 35 dB SNR. It simulates
channel mismatch, not the way a voice changes between days. Needs numpy and soundfile.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile


def through_channel(samples, channel, rng):
    spectrum = np.fft.rfft(samples)
    frequency = np.linspace(0, 1, len(spectrum))
    decibels = np.interp(np.sqrt(frequency), np.linspace(0, 1, 8), channel.uniform(-6, 6, 8))
    speech = np.fft.irfft(spectrum * 10 ** (decibels / 20), len(samples))
    colour = (frequency + 0.02) ** -channel.uniform(0, 1)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(samples))) * colour, len(samples))
    mixed = speech + noise * speech.std() / noise.std() * 10 ** (-channel.uniform(20, 35) / 20)
    return mixed * 10 ** (channel.uniform(-12, 0) / 20) / max(1, np.abs(mixed).max())


def main(source, target, seed="0"):
    source, target, rng = Path(source), Path(target), np.random.default_rng(int(seed))
    shutil.copytree(
        source,
        target,
        ignore=shutil.ignore_patterns("*.flac", "*.wav"),
        copy_function=shutil.copyfile,
    )
    for folder in [target, *target.rglob("*/")]:
        folder.chmod(0o755)
    enrolments = [
        line.split() for f in source.glob("fold?/enroll") for line in f.read_text().splitlines()
    ]
    sitting = {utterance: model for model, *own in enrolments for utterance in own}
    for utterance, path in map(str.split, (source / "wav.scp").read_text().splitlines()):
        channel = np.random.default_rng([int(seed), *sitting.get(utterance, utterance).encode()])
        samples, rate = soundfile.read(source / path)
        soundfile.write(target / path, through_channel(samples, channel, rng), rate, "PCM_16")


if __name__ == "__main__":
    main(*sys.argv[1:])
