"""The systems that recipes name, and what a new one is made of."""

from spkver.systems.base import Speakers, Speech, System
from spkver.systems.dtw import DtwSystem
from spkver.systems.eigenchannels import EigenchannelSystem
from spkver.systems.embedding import EmbeddingSystem
from spkver.systems.fusion import FusionSystem
from spkver.systems.gmm import GmmSystem
from spkver.systems.hmm import HmmSystem
from spkver.systems.trainers import GmmTrainer, HmmTrainer

__all__ = [
    "DtwSystem",
    "EigenchannelSystem",
    "EmbeddingSystem",
    "FusionSystem",
    "GmmSystem",
    "GmmTrainer",
    "HmmSystem",
    "HmmTrainer",
    "Speakers",
    "Speech",
    "System",
]
