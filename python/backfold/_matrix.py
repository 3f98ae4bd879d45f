"""A finished matrix, and its ways into the libraries that train on it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ._process import BackfoldError, call

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Matrix(os.PathLike[str]):
    """What `build` made. It can stand wherever the path of a matrix can."""

    def __init__(self, path: str, manifest: dict[str, Any], *, temporary: bool) -> None:
        self._path, self._temporary = path, temporary
        self.manifest = manifest
        self.hash: str = manifest["hash"]

    def __fspath__(self) -> str:
        return self._path

    def __repr__(self) -> str:
        return f"<Matrix: {self.manifest['rows']:,} rows, {len(self.manifest['columns'])} columns, hash {self.hash}>"

    def _named(self, role: str) -> list[str]:
        return [column["name"] for column in self.manifest["columns"] if column["role"] == role]

    def to_arrow(self) -> pa.Table:
        """It fails if a later build has put another matrix at `out`."""
        source = (
            pa.memory_map(self._path) if self._temporary else call(["as-arrow", self.hash, "--", self._path]).stdout
        )
        return pa.ipc.open_file(source).read_all()

    def to_pandas(self) -> pd.DataFrame:
        """Ints and bools get pandas' nullable types, so that a null makes no float of them."""
        import pandas as pd

        nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
        frame: pd.DataFrame = self.to_arrow().to_pandas(types_mapper=nullable.get)
        return frame

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def weights(self) -> pd.Series[float]:
        """Each row's weight in a `sample`, or 1. Those for the `x` of `xy` are `weights()[x.index]`."""
        import pandas as pd

        for name in self._named("weight"):
            weights: pd.Series[float] = self.to_arrow()[name].to_pandas()
            return weights
        return pd.Series(1.0, index=range(self.manifest["rows"]))

    def xy(self, split: str | None = None, *, label: str | None = None) -> tuple[pd.DataFrame, Any]:
        """The features and the labels of one split, or of all rows, without those whose label is immature or null.

        Numbers and bools are floats with NaN for null. Strings are categories, the same in every split. The labels
        are a Series if there is one or `label` names one, and else a DataFrame. The index is the row in the matrix.
        """
        import pandas as pd

        table, labels = self.to_arrow(), self._named("label")
        if not labels or label not in [None, *labels]:
            wanted = "labels" if label is None else f"label `{label}`"
            raise BackfoldError(f"the matrix has no {wanted}; matrix.labels has {', '.join(labels) or 'none'}")
        if split is not None and split not in self.manifest["splits"]:
            splits = ", ".join(self.manifest["splits"]) or "none"
            raise BackfoldError(f"the matrix has no rows in a split `{split}`; matrix.split gives it {splits}")
        labels = labels if label is None else [label]
        kept = pc.is_valid(table[labels[0]])
        for name in labels[1:]:
            kept = pc.and_(kept, pc.is_valid(table[name]))
        if split is not None:
            kept = pc.and_(kept, pc.equal(table["split"], split))
        index = pd.Index(pc.indices_nonzero(kept.combine_chunks()).to_numpy().astype("int64"))
        features = {name: for_model(table[name].filter(kept), like=table[name]) for name in self._named("feature")}
        y = table.select(labels).filter(kept).to_pandas().set_axis(index)
        return pd.DataFrame(features, index=index), y[labels[0]] if len(labels) == 1 else y

    def x(self, like: Matrix | None = None) -> pd.DataFrame:
        """The features of all rows, typed as `xy` types them. The index is the row in the matrix.

        `like` is the matrix that a model was trained on. Strings then have its categories, and any other is null.
        """
        import pandas as pd

        table = self.to_arrow()
        training = table if like is None else like.to_arrow()
        names = (like or self)._named("feature")
        if differing := set(names) ^ set(self._named("feature")):
            raise BackfoldError(f"only one of the two matrices has the features {', '.join(sorted(differing))}")
        features = {name: for_model(retyped(table[name], training[name].type, name), training[name]) for name in names}
        return pd.DataFrame(features, index=pd.Index(range(table.num_rows), dtype="int64"))


def retyped(column: pa.ChunkedArray, wanted: pa.DataType, name: str) -> pa.ChunkedArray:
    """Other logs can give a column another type: where it has no value, or only whole numbers."""
    if column.type == wanted or {column.type, wanted} == {pa.int64(), pa.float64()}:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), wanted)])
    raise BackfoldError(f"`{name}` is {column.type} here, and was {wanted} in training; declare the source's `types`")


def for_model(column: pa.ChunkedArray, like: pa.ChunkedArray) -> Any:
    """Strings become the categories that `like` has, and numbers and bools floats."""
    import pandas as pd

    if pa.types.is_large_string(column.type):
        categories = pc.unique(like).drop_null().sort()
        codes = pc.index_in(column, categories).fill_null(-1)
        return pd.Categorical.from_codes(codes.to_numpy(), categories.to_pandas())
    is_whole = column.type in (pa.int64(), pa.bool_())
    return (column.cast(pa.float64(), safe=False) if is_whole else column).to_pandas().array
