"""Two real Spanish voices: Debian's asterisk-core-sounds-es-wav and asterisk-prompt-es-co.

A model trained on synthetic Spanish recognises their numbers, and then enrols and verifies them.
"""

from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from spkver import Recognizer, Settings, Verifier, train
from spkver.data.synthetic import synthesize_corpus

SOUNDS, RATE = Path("/usr/share/asterisk/sounds"), 8000
VOICES = {"Mexican": "es_MX_f_Allison/digits/{}.wav", "Colombian": "es/digits/{}.gsm"}


def said(voice: str, numbers: list[int]) -> np.ndarray:
    raw = {"format": "RAW", "subtype": "GSM610", "samplerate": RATE, "channels": 1}
    paths = [SOUNDS / VOICES[voice].format(number) for number in numbers]
    return np.concatenate(
        [soundfile.read(p, **raw if p.suffix == ".gsm" else {})[0] for p in paths]
    )


def main(scratch: Path) -> None:
    synthesize_corpus(scratch, language="es")
    changes = {
        "system": "hmm_mllr_map",
        "frontend.cepstra": 12,
        "model.gaussians": 2,
        "cache.dir": None,
    }
    model = train(Settings().updated({**changes, "corpus.root": scratch, "out": scratch}))
    recognizer, verifier, rng = Recognizer(model), Verifier(scratch / "store", model), Random(0)
    for voice in VOICES:
        heard = recognizer.recognize(
            [said(voice, [digit]) for digit in range(10)], RATE, grammar="digits:1"
        )
        right = sum(
            own.text == word for own, word in zip(heard, verifier.lexicon.digits, strict=True)
        )
        print(f"{voice}: {right} of 10 digits recognised")
        verifier.enroll(voice, said(voice, list(range(10))), "0123456789", RATE)
    first = Counter()
    for voice in list(VOICES) * 10:
        numbers = rng.sample(range(10, 30), 4)  # no recording that was enrolled
        first[
            verifier.identify(said(voice, numbers), " ".join(map(str, numbers)), RATE)[0].name
            == voice
        ] += 1
    print(f"the right voice comes first for {first[True]} of 20 phrases of numbers from 10 to 29")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
