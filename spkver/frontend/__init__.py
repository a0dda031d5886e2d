"""From waveforms to features. With this package imported, any stored front-end can be loaded."""

from spkver.frontend.derived import Neural, Pooled
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.networks import Exported, Imported, Pretrained
from spkver.frontend.projections import Affine, Tdnn

__all__ = ["Affine", "Exported", "Imported", "Mfcc", "Neural", "Pooled", "Pretrained", "Tdnn"]
