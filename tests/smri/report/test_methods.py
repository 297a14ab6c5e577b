from bids_asd.smri.freesurfer.anatomy import DK_REGIONS, SUBCORTICAL, Feature
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.methods import describe_features


def test_subcortical_volumes_are_not_described_as_cortical_ones():
    features = [*(Feature("lh", region, "thickness") for region in DK_REGIONS), *SUBCORTICAL.values()]
    assert describe_features(SmriModel(features, "dk", "", [], {})) == (
        "34 cortical features (regional thickness, in the Desikan-Killiany parcellation) and 37 subcortical volumes"
    )
