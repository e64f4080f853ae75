"""The spaces of the two rankers."""

from typing import Annotated, Literal

from pydantic import Field

from stocktune.spaces.dimensions import Budget, Choice, FeatureSet, Label, Parameter, Range, Space

_Share = Annotated[float, Field(ge=0, le=1)]
_Rate = Annotated[float, Field(gt=0, le=1)]
_Penalty = Annotated[float, Field(ge=0, le=1000)]
_Units = Annotated[int, Field(ge=1, le=1024)]

_LABEL = Parameter("label", Choice(("ranked", "standardised", "raw")), Label)

_LIGHTGBM = Space(
    family="lightgbm",
    tasks=("rank",),
    parameters=(
        Parameter("features", Choice(("rich", "paper")), FeatureSet),
        _LABEL,
        Parameter("loss", Choice(("squared", "huber")), Literal["squared", "huber"]),
        Parameter("learning_rate", Range(0.02, 0.15, log=True), _Rate),
        Parameter("leaves", Range(16, 96, log=True), Annotated[int, Field(ge=2, le=256)]),
        Parameter("depth", Range(5, 12), Annotated[int, Field(ge=1, le=255)]),
        Parameter("leaf_share", Range(0.0005, 0.02, log=True), Annotated[float, Field(ge=0, le=0.4)]),
        Parameter("l2_share", Range(0.0001, 0.05, log=True), _Penalty),
        Parameter("feature_share", Range(0.12, 0.5), _Rate),
        Parameter("random_splits", Choice((False, True)), bool),
        Parameter("bins", Choice((64,)), Annotated[int, Field(ge=2, le=255)]),
        Parameter("sampling", Choice(("shards",)), Literal["shards", "all", "goss"]),
        Parameter("shard_rows", Choice((250_000,)), Annotated[int, Field(ge=1000)], when=("sampling", ("shards",))),
        # Bounds a worker's memory, whatever the market's size.
        Parameter("most_shards", Choice((20,)), Annotated[int, Field(ge=1)], when=("sampling", ("shards",))),
    ),
    starts=(
        {
            "features": "rich",
            "label": "ranked",
            "loss": "squared",
            "learning_rate": 0.07,
            "leaves": 48,
            "depth": 8,
            "leaf_share": 0.004,
            "l2_share": 0.005,
            "feature_share": 0.3,
            "random_splits": False,
            "bins": 64,
            "sampling": "shards",
            "shard_rows": 250_000,
            "most_shards": 20,
        },
        {"learning_rate": 0.1, "leaves": 64, "depth": 12, "leaf_share": 0.001, "random_splits": True},
        {"learning_rate": 0.04, "leaves": 32, "feature_share": 0.2},
    ),
    budget=Budget("trees", top_rung=540, cpu_seconds=120, earliest_rung=7),
    uses_gpu=False,
)

_HYPERGRAPH = Space(
    family="hypergraph",
    tasks=("rank",),
    parameters=(
        Parameter("features", Choice(("rich", "paper", "post")), FeatureSet),
        _LABEL,
        Parameter(
            "loss",
            Choice(("correlation", "squared", "pairwise")),
            Literal["squared", "pairwise", "correlation"],
        ),
        Parameter("alpha", Range(0.01, 10.0, log=True), _Penalty, when=("loss", ("pairwise",))),
        Parameter("lookback", Range(2, 8, log=True), Annotated[int, Field(ge=1, le=250)]),
        Parameter("units", Choice((16, 32, 48)), _Units),
        Parameter("activation", Choice(("none", "relu", "silu")), Literal["none", "relu", "silu", "tanh"]),
        Parameter("head_units", Choice((32, 64, 128)), _Units, when=("activation", ("relu", "silu", "tanh"))),
        Parameter("batch_stocks", Range(300, 1000, log=True), Annotated[int, Field(ge=10)]),
        Parameter("optimiser", Choice(("adam", "rmsprop")), Literal["adam", "rmsprop"]),
        Parameter("learning_rate", Range(0.001, 0.01, log=True), _Rate),
        Parameter("dropout", Range(0.0, 0.2), Annotated[float, Field(ge=0, lt=1)]),
        Parameter("weight_decay", Range(0.01, 0.5, log=True), _Penalty),
        Parameter("averaging", Range(0.1, 0.5), _Share),
    ),
    starts=(
        {
            "features": "rich",
            "label": "ranked",
            "loss": "correlation",
            "alpha": 0.01,
            "lookback": 5,
            "units": 32,
            "activation": "relu",
            "head_units": 64,
            "batch_stocks": 500,
            "optimiser": "adam",
            "learning_rate": 0.003,
            "dropout": 0.0,
            "weight_decay": 0.1,
            "averaging": 0.25,
        },
        {"loss": "pairwise", "lookback": 3, "learning_rate": 0.002, "weight_decay": 0.05},
    ),
    budget=Budget("samples", top_rung=3_000_000, cpu_seconds=120, earliest_rung=100_000),
    uses_gpu=True,
    compares_stocks=True,
)

SPACES: tuple[Space, ...] = (_LIGHTGBM, _HYPERGRAPH)
