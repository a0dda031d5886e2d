"""What each ingredient of `system=best`, and each neural front-end, gives on fold1."""

import argparse
from math import prod
from zlib import crc32

from benchmarks.accuracy import eer_cell, run_changes, start_table
from benchmarks.harness import network_settings
from spkver import Settings
from spkver.evaluation.metrics import summary
from spkver.settings.presets import preset
from spkver.systems import FusionSystem

_MEMBERS = FusionSystem(Settings("best").recipe("system")["members"]).changes()
A, B, C, D, E = (member | {"normalization": "snorm"} for member in _MEMBERS)
HARSH = {"augmentation.background": 3, "augmentation.harsh": True}
NETWORK = {"system": "embedding", "normalization": "snorm", "embedding.backend": "wccn"}

CLASSICAL: dict[str, dict] = {
    "**A**": A,
    "A with linear filters": A | {"frontend.spacing": "linear"},
    "**B**": B,
    "**C**": C,
    "C with three harsh copies": C | HARSH,
    "C with linear filters": C | {"frontend.spacing": "linear"},
    "**D**": D,
    "D with three harsh copies": D | HARSH,
    "**E**": E,
    "`hmm_map` with T-norm by phone": {"system": "hmm_map", "normalization": "tnorm_phone"},
    "the network, with WCCN": NETWORK | network_settings(),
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

NEURAL: dict[str, dict] = {
    "`hmm_map` on 20 MFCCs": MAP,
    "the same, mean kept": MAP | KEPT,
    "wav2vec 2.0, PCA": W2V,
    "wav2vec 2.0, LDA on states": W2V | LDA,
    "wav2vec 2.0, LDA on speakers, mean kept": W2V | KEPT | {"frontend.projection": "lda_speakers"},
    "wav2vec 2.0 in tandem": W2V | {"frontend.mfccs": "tandem"},
    "MFCCs align, wav2vec 2.0 scores": W2V | {"frontend.mfccs": "align"},
    "wav2vec 2.0 aligns, MFCCs score": W2V | LDA | {"frontend.mfccs": "score"},
    "pooled wav2vec 2.0, cosine": POOLED_W2V,
    "pooled wav2vec 2.0, PLDA": POOLED_W2V | PLDA,
    "MFCCs fused with that": MAP | POOLED_W2V | PLDA | FUSED,
    "Whisper tiny, PCA": WHISPER,
    "Whisper tiny, LDA on states": WHISPER | LDA,
    "Whisper tiny in tandem": WHISPER | {"frontend.mfccs": "tandem"},
    "pooled Whisper tiny, PLDA": POOLED_WHISPER | PLDA,
    "TDNN, on states": TDNN | {"frontend.tdnn.verification_epochs": 0},
    "TDNN, then end to end": TDNN,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neural", action="store_true", help="those rows; needs the neural extra")
    options, chosen = start_table(parser)
    whole_pauses = {"frontend.pause_ms": None} if options.neural else {}
    for row, changes in (NEURAL if options.neural else CLASSICAL).items():
        cells, eers, folder = [], [], options.out / f"{crc32(row.encode()):x}"
        for name, where in chosen.items():
            result = run_changes(changes | whole_pauses, where, [folder / name / "fold1"])
            cells.append(eer_cell(result.scores, result.key))
            eers.append(summary(result.scores, result.key.targets)["eer"])
        print(f"| {row} | {' | '.join(cells)} | {prod(eers) ** (1 / len(eers)):.2f} |", flush=True)


if __name__ == "__main__":
    main()
