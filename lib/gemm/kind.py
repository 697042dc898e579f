"""The kinds of logic: how the runtime gets from a size to a solution."""

from enum import StrEnum


class Kind(StrEnum):
    """A kind of logic. Each value is the word that logic files and libraries use."""

    EUCLIDEAN = "Euclidean"
    EQUALITY = "Equality"
    GRID_BASED = "GridBased"
    MESH_BASED = "MeshBased"  # the runtime passes over it unless TENSILE_USE_MESHBASED is 1
    RANGE = "Range"
    MANHATTAN = "Manhattan"
    RATIO = "Ratio"
    JSD = "JSD"
    RANDOM = "Random"
    FREE_SIZE = "FreeSize"
    PREDICTION = "Prediction"
    DECISION_TREE = "DecisionTree"
    MLP_CLASSIFICATION = "MLPClassification"


KINDS = tuple(Kind)
TABLELESS_KINDS = (Kind.FREE_SIZE, Kind.PREDICTION)  # a plain list of solutions
MODEL_KINDS = (Kind.DECISION_TREE, Kind.MLP_CLASSIFICATION)  # a trained model
TABLE_KINDS = tuple(kind for kind in Kind if kind not in TABLELESS_KINDS + MODEL_KINDS)  # rows of sizes
