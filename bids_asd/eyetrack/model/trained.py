"""The saved eyetrack model."""

from dataclasses import dataclass

from bids_asd.eyetrack.model.likelihood import Pair
from bids_asd.eyetrack.model.rule import Rule
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.runtime.arrays import Array


@dataclass(frozen=True)
class RatedRule:
    """A decision rule, with the cross-validated AUC of rules fitted like it."""

    rule: Rule
    auc: float


@dataclass(frozen=True)
class EyetrackModel:
    """Both groups' attention models and densities, and the rules that decide between the groups.

    `pair` is None if it was trained without stimuli. `levels` has the training people's mean log densities under the
    pair, as `Likelihoods.usual_levels` gives them, under each known stimulus's identity. `known_rule` is for those
    stimuli. `new_rule` is for others, and is None if training could hold out no scene.

    A model of format 1 `reads_maps`: it takes gaze from the stored fixation maps, and ignores drawn areas.
    """

    pair: Pair | None
    motion_threshold: float
    levels: dict[str, Array]
    reference: Reference
    recalibrates: bool
    reads_maps: bool
    known_rule: RatedRule
    new_rule: RatedRule | None

    @property
    def has_stimuli(self) -> bool:
        """Whether it was trained with the stimuli at hand."""
        return self.pair is not None

    @property
    def features(self) -> list[str]:
        """The pixel features that either attention model uses."""
        return [name for name in PIXEL_FEATURES if any(name in model.features for model in self.pair or ())]
