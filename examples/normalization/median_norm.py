"""T-norm by the cohort's median and quantiles, which one close voice in the cohort cannot move."""

from dataclasses import dataclass

from spkver.normalization import Normalization


@dataclass(frozen=True)
class MedianNorm(Normalization):
    tail: float = 0.25  # the share of the cohort that lies beyond each quantile

    needs_cohort_models = True

    def normalize(self, scores, trials, cohort):
        table = cohort.on_tests  # [cohort models, test phrases]
        shares = table.new_tensor([self.tail, 0.5, 1 - self.tail])
        low, median, high = table.nanquantile(shares, dim=0)[:, trials.phrases]
        return (scores.averages() - median) / (high - low)
