"""What each ingredient of `system=best`, and each neural front-end, gives on fold1."""

import argparse
from math import prod
from zlib import crc32

from spkver.settings.best import MEMBERS

from benchmarks.accuracy import eer_cell, run_changes, start_table
from spkver.evaluation.metrics import summary
from spkver.settings.presets import preset

A, B, C, D = MEMBERS
HARD, UNAUGMENTED = {"model.softness": 1.0}, {"augmentation.background": 0}
MLLR_MAP = {"system": "hmm_mllr_map", "normalization": "snorm"}

CLASSICAL: dict[str, list[dict]] = {  # the scores of several systems are added
    "`gmm_ubm`, default front-end": [{"system": "gmm_ubm", "normalization": "snorm"}],
    "`gmm_ubm`, front-end of A": [A | UNAUGMENTED | {"system": "gmm_ubm"}],
    "with eigenchannels (`gmm_jfa`)": [A | UNAUGMENTED | HARD],
    "and two augmented copies": [A | HARD],
    "**A**: and softness 4": [A],
    "A with 40 channels": [A | {"model.channels": 40}],
    "A guided by 13 cepstra, softness 1.7": [
        A | {"model.guide_cepstra": 13, "model.softness": 1.7}
    ],
    "A with enrolment augmented too": [A | {"augmentation.enrollment": 1}],
    "A with adaptive S-norm": [A | {"normalization": "asnorm"}],
    "`hmm_mllr_map`, default front-end": [MLLR_MAP],
    "`hmm_jfa`, front-end of A": [B | HARD | {"model.guide_cepstra": None}],
    "**B**: guided by 19 cepstra, softness 3": [B],
    "B without silence": [B | {"scoring.silence": False}],
    "**C**: A with linear filters": [C],
    "**D**: A with 25 ms windows, less their mean": [D],
    "A + B": [A, B],
    "A + B + C": [A, B, C],
    "**A + B + C + D**": [A, B, C, D],
    "A + B + C + D + `hmm_mllr_map`": [A, B, C, D, MLLR_MAP],
}

MAP = {"system": "hmm_map", "frontend.cepstra": 19}
W2V, WHISPER, TDNN = (MAP | preset("frontend", own) for own in ("wav2vec2", "whisper", "tdnn"))
LDA, KEPT = {"frontend.projection": "lda"}, {"frontend.cmn": False}
PLDA = {"embedding.backend": "plda"}
POOLED_W2V, POOLED_WHISPER = (
    {"system": "embedding", "embedding": {"pretrained": own["frontend"]["pretrained"], "layer": 2}}
    for own in (W2V, WHISPER)
)
FUSED = {"system": "fusion", "fusion.members": ["hmm_map", "embedding"]}

NEURAL: dict[str, list[dict]] = {
    "`hmm_map` on 20 MFCCs": [MAP],
    "the same, mean kept": [MAP | KEPT],
    "wav2vec 2.0, PCA": [W2V],
    "wav2vec 2.0, LDA on states": [W2V | LDA],
    "wav2vec 2.0, LDA on speakers, mean kept": [
        W2V | KEPT | {"frontend.projection": "lda_speakers"}
    ],
    "wav2vec 2.0 in tandem": [W2V | {"frontend.mfccs": "tandem"}],
    "MFCCs align, wav2vec 2.0 scores": [W2V | {"frontend.mfccs": "align"}],
    "wav2vec 2.0 aligns, MFCCs score": [W2V | LDA | {"frontend.mfccs": "score"}],
    "pooled wav2vec 2.0, cosine": [POOLED_W2V],
    "pooled wav2vec 2.0, PLDA": [POOLED_W2V | PLDA],
    "MFCCs fused with that": [MAP | POOLED_W2V | PLDA | FUSED],
    "Whisper tiny, PCA": [WHISPER],
    "Whisper tiny, LDA on states": [WHISPER | LDA],
    "Whisper tiny in tandem": [WHISPER | {"frontend.mfccs": "tandem"}],
    "pooled Whisper tiny, PLDA": [POOLED_WHISPER | PLDA],
    "TDNN, on states": [TDNN | {"frontend.tdnn.verification_epochs": 0}],
    "TDNN, then end to end": [TDNN],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neural", action="store_true", help="those rows; needs the neural extra")
    options, chosen = start_table(parser)
    for row, systems in (NEURAL if options.neural else CLASSICAL).items():
        cells, eers = [], []
        for name, where in chosen.items():
            results = [
                run_changes(
                    own, where, [options.out / f"{crc32(repr(own).encode()):x}" / name / "fold1"]
                )
                for own in systems
            ]
            scores, key = (
                sum((own.scores for own in results[1:]), results[0].scores),
                results[0].key,
            )
            cells.append(eer_cell(scores, key))
            eers.append(summary(scores, key.targets)["eer"])
        print(f"| {row} | {' | '.join(cells)} | {prod(eers) ** (1 / len(eers)):.2f} |", flush=True)


if __name__ == "__main__":
    main()
