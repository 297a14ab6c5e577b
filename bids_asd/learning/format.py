"""How the trained predictors are spelt in a saved model. Both apps' formats include these."""

from bids_asd.learning.calibration import Calibration
from bids_asd.learning.predictors import Kernel, Linear, NaiveBayes, Network, RandomFeatures, Trees
from bids_asd.storage.model_format import Record, upgraded

RECORDS = (
    Record("linear", Linear, "weights", "intercept"),
    Record("network", Network, "weights", "biases"),
    Record("random features", RandomFeatures, "frequencies", "phases"),
    Record("kernel machine", Kernel, "embedding", "linear"),
    Record("naive Bayes", NaiveBayes, "means", "variances"),
    Record("trees", Trees, "roots", "feature", "threshold", "children", "value", "depth"),
    Record("calibration", Calibration, "slopes", "intercept"),
)
FROM_FORMAT_1 = {
    "Linear": upgraded("linear", "weights", "intercept"),
    "Network": upgraded("network", "weights", "biases"),
    "RandomFeatures": upgraded("random features", "frequencies", "phases"),
    "Kernel": upgraded("kernel machine", "embedding", "linear"),
    "NaiveBayes": upgraded("naive Bayes", "means", "variances"),
    "Trees": upgraded("trees", "roots", "feature", "threshold", "children", "value", "depth"),
    "Calibration": upgraded("calibration", slopes="slopes_", intercept="intercept_"),
}
