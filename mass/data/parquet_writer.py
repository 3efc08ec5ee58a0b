"""Parquet output for rows whose column types are known only after the last row."""

import pickle
import tempfile
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from mass.data.cells import MISSING, format_value

_BATCH_ROW_COUNT = 16_384
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeEncodeError)


def write_parquet(
    stream: IO[bytes], names: Sequence[str], rows: Iterable[Sequence[Any]], input_schema: pa.Schema | None
) -> None:
    """Spool `rows` to a temporary file to infer the types, and then write them. A column of mixed types becomes text.

    The leading columns that `input_schema` also has keep their types and pandas' metadata.
    """
    known = list(input_schema) if input_schema and input_schema.names == list(names[: len(input_schema)]) else []
    types: list[pa.DataType | None] = [field.type for field in known] + [pa.null()] * (len(names) - len(known))
    batch_count = 0
    with tempfile.TemporaryFile() as spool:
        for batch in batched(rows, _BATCH_ROW_COUNT):
            columns = [[None if x is MISSING else x for x in column] for column in zip(*batch, strict=True)]
            types[len(known) :] = map(_widen_type, types[len(known) :], columns[len(known) :])
            pickle.dump(columns, spool)
            batch_count += 1
        spool.seek(0)
        fields = [(name, pa.string() if kind is None else kind) for name, kind in zip(names, types, strict=True)]
        schema = pa.schema(fields, input_schema.metadata if input_schema and known else None)
        with pq.ParquetWriter(stream, schema) as writer:
            for _ in range(batch_count):
                writer.write_batch(pa.record_batch(list(map(_build_array, pickle.load(spool), types)), schema=schema))


def _widen_type(current: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    """Return a type that holds both `current` and `values`, or None if only text does."""
    if current is None:
        return None
    try:
        schemas = [pa.schema([("value", kind)]) for kind in (current, pa.array(values).type)]
        widened = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _CONVERSION_ERRORS:
        return None
    return None if "struct<>" in str(widened) else widened  # Parquet cannot store an empty object


def _build_array(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    if kind is not None:
        return pa.array(values, kind)
    texts = [None if x is None else format_value(x).encode(errors="backslashreplace").decode() for x in values]
    return pa.array(texts, pa.string())
