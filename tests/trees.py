"""Small synthetic corpora in the layouts of YOHO, TIMIT and BioSec."""

import numpy as np
import soundfile
from scipy.signal import resample_poly

from spkver.language.espeak import espeak
from spkver.language.lexicon import Lexicon


class Voices:
    """With `silent`, files are empty: enough for counting trials."""

    def __init__(self, silent=False):
        self.rng, self.espeak = np.random.default_rng(0), None if silent else espeak()

    def write(self, path, text, speaker, rate=8000, language="en-us", kind="NIST"):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not self.espeak:
            return path.touch()
        voice = f"{language}+{'mf'[speaker % 2]}{speaker // 2 % 5 + 1}"
        said = self.espeak.say(text, voice, self.rng.uniform(190, 230), 30 + speaker * 7 % 40)
        samples = np.pad(resample_poly(said, rate, self.espeak.rate), rate // 10) / 2
        soundfile.write(path, samples + self.rng.normal(0, 1e-3, len(samples)), rate, format=kind)

    def pairs(self, count):
        """So many different prompts."""
        prompts = {}
        while len(prompts) < count:
            prompts[tuple(f"{a}{b}" for a, b in self.rng.integers((2, 1), 10, (3, 2)))] = None
        return list(prompts)


def yoho(root, speakers, sessions=(4, 10), takes=(24, 4), silent=False):
    voices, listing = Voices(silent), ["YOHO speakers", "number sex"]
    for speaker in range(speakers):
        listing.append(f"{101 + speaker}\t{'MF'[speaker % 4 == 1]}\tNew York")
        for part, count, size in zip(("ENROLL", "verify"), sessions, takes, strict=True):
            for session in range(1, count + 1):
                for pairs in voices.pairs(size):
                    path = (
                        root / part / str(101 + speaker) / str(session) / f"{'_'.join(pairs)}.WAV"
                    )
                    voices.write(path, ", ".join(pairs), speaker)
    (root / "SPEAKER.DOC").write_text("\r\n".join(listing))
    return root


def timit(root, speakers):
    voices, lexicon = Voices(), Lexicon.built_in()
    for speaker in range(speakers):
        folder = root / "TRAIN" / "DR1" / f"{'MF'[speaker % 2]}AB{chr(65 + speaker)}0"
        for number, pairs in enumerate(voices.pairs(8), 1):
            voices.write(folder / f"SX{number}.WAV", " ".join(pairs), speaker + 3, 16000)
            words = lexicon.words(" ".join(pairs))
            phones = " ".join(lexicon.entries[word][0] for word in words).lower()
            labels = ["h#", *phones.replace(" t ", " tcl t ").replace("ah", "ax").split(), "h#"]
            lines = (f"{100 * i} {100 * i + 100} {label}\n" for i, label in enumerate(labels))
            (folder / f"SX{number}.PHN").write_text("".join(lines))
    return root


def biosec(root, speakers, silent=False):
    """Each speaker says their own number four times a session, and others' three times."""
    voices, rows = Voices(silent), ["path,speaker,session,microphone,language,text"]
    numbers = ["".join(map(str, voices.rng.integers(10, size=8))) for _ in range(speakers)]
    for speaker in range(speakers):
        for session, take in np.ndindex(2, 7):
            number, path = numbers[speaker - max(0, take - 3)], f"{speaker}/{session}-{take}.wav"
            voices.write(root / path, " ".join(number), speaker, language="es", kind="WAV")
            rows.append(f"{path},u{speaker},{session + 1},close,es,{number}")
            rows.append(f"far/{path},u{speaker},{session + 1},webcam,es,{number}")
    (root / "manifest.csv").write_text("\n".join(rows))
    return root / "manifest.csv"


def albayzin(root, speakers):
    voices, rows = Voices(), ["path;speaker;language;text"]
    sentences = (
        "¿Cuántos ríos nacen en Cáceres, y dónde desembocan?",
        "Ocho niños tienen siete nueces; uno, cinco.",
        "El guía vio cuatro cigüeñas y tres chopos cerca.",
        "Nueve de cero, dos de seis: ¡qué suerte!",
    )
    for speaker, take in np.ndindex(speakers, len(sentences)):
        voices.write(root / f"{speaker}-{take}.wav", sentences[take], speaker, 16000, "es", "WAV")
        rows.append(f'{speaker}-{take}.wav;a{speaker};es;"{sentences[take]}"')
    (root / "manifest.csv").write_text("\n".join(rows), encoding="utf-8")
    return root / "manifest.csv"
