"""Write a timing workload of the size and shape of the thesis's main YOHO experiment.

usage: make_yoho_shaped.py FSDD_DIR OUT_DIR [SEED [ENROLMENT_PHRASES]]

138 clients with 6 enrolment and 40 test phrases, 24,426 trials, a cohort of 20 and 1,500
background phrases; each phrase is six digits and about 3.5 s at 8 kHz. The "speakers" are six
real voices played at different speeds, reusing the same takes, so its error rates mean nothing:
use it for time and memory only. Needs numpy and soundfile.
"""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

RATE = 8000


def main(source, target, seed="0", enrolment="6"):
    source, target, rng = Path(source), Path(target), np.random.default_rng(int(seed))
    takes, files = defaultdict(list), defaultdict(list)
    for name, path in map(str.split, (source / "wav.scp").read_text().splitlines()):
        takes[tuple(name.split("-")[:2])].append(soundfile.read(source / path)[0])
    voices, digits = (sorted(set(column)) for column in zip(*takes))
    (target / "audio").mkdir(parents=True)
    (target / "protocol").mkdir()

    def record(speaker, count):
        voice, speed = rng.choice(voices), rng.uniform(0.85, 1.15)
        names = [f"{speaker}-{i:02}" for i in range(count)]
        for name in names:
            words, pieces = rng.choice(digits, 6), []
            for position, word in enumerate(words):
                if position % 2 == 0:
                    pieces.append(np.zeros(rng.integers(RATE // 10, RATE // 3)))
                pieces.append(takes[voice, word][rng.integers(len(takes[voice, word]))])
            phrase = np.concatenate([*pieces, np.zeros(RATE // 4)])
            phrase = np.interp(np.arange(0, len(phrase) - 1, speed), np.arange(len(phrase)), phrase)
            phrase += 5e-4 * rng.standard_normal(len(phrase))
            soundfile.write(target / f"audio/{name}.wav", phrase.clip(-1, 1), RATE, "PCM_16")
            files["wav.scp"].append([name, f"audio/{name}.wav"])
            files["text"].append([name, *words])
            files["utt2spk"].append([name, speaker])
        return names

    for i in range(150):
        files["protocol/background"] += [[name] for name in record(f"b{i:03}", 10)]
    files["protocol/cohort"] = [[f"c{i:02}", *record(f"c{i:02}", 6)] for i in range(20)]
    clients = {f"s{i:03}": record(f"s{i:03}", int(enrolment) + 40) for i in range(138)}
    for model, own in clients.items():
        files["protocol/enroll"].append([model, *own[:-40]])
        files["protocol/trials"] += [[model, name, "target"] for name in own[-40:]]
        files["protocol/trials"] += [
            [model, rng.choice(theirs[-40:]), "nontarget"]
            for other, theirs in clients.items()
            if other != model
        ]
    for name, rows in files.items():
        (target / name).write_text("".join(" ".join(row) + "\n" for row in sorted(rows)))
    shutil.copyfile(source / "lexicon.txt", target / "lexicon.txt")


if __name__ == "__main__":
    main(*sys.argv[1:])
