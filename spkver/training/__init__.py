"""Speaker-independent training, under Lightning."""

from spkver.training.startup import import_lightning

import_lightning()
