"""Parquet files."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mass.data.cells import Cell, render_column
from mass.data.table import Table
from mass.errors import UserError
from mass.text.lines import is_gzipped, open_binary

_BATCH_ROW_COUNT = 4096
_BUFFER_BYTES = 1 << 20  # without a buffer, a whole row group is read at once


class ParquetTable(Table):
    """The fields of a struct are columns of their own. A pass reads only the selected columns."""

    format, line_unit = "parquet", "row"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_file() as file:
            self.schema: pa.Schema = file.schema_arrow
        self._key_paths = list(_list_key_paths(self.schema))
        self.column_names = tuple(map(".".join, self._key_paths))
        self.column_count = len(self._key_paths)

    @property
    def raw_column_names(self) -> tuple[str, ...]:
        return tuple(self.schema.names)

    def read_rows(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[Cell, ...]]]:
        key_paths, start = [self._key_paths[index] for index in indices], 1
        with self._open_file() as file:
            names = list(dict.fromkeys(key_path[0] for key_path in key_paths))
            for batch in file.iter_batches(_BATCH_ROW_COUNT, columns=names, use_threads=False):
                columns = [render_column(_get_values(batch, key_path)) for key_path in key_paths]
                yield from enumerate(zip(*columns, strict=True) if columns else repeat((), len(batch)), start)
                start += len(batch)

    def read_raw_rows(self) -> Iterator[Sequence[Any]]:
        with self._open_file() as file:
            for batch in file.iter_batches(_BATCH_ROW_COUNT, use_threads=False):
                yield from zip(*map(_convert_values, batch.columns), strict=True)

    @contextmanager
    def _open_file(self) -> Iterator[pq.ParquetFile]:
        with open_binary(self.path) as stream:
            source = io.BytesIO(stream.read()) if is_gzipped(self.path) else stream
            try:
                yield pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise UserError(
                    f"{self.path} is not a readable Parquet file ({str(error).splitlines()[0].rstrip('. ')}). "
                    "Download it again, or give it the suffix of its actual format."
                ) from None


def _list_key_paths(fields: Any) -> Iterator[tuple[str, ...]]:
    for field in fields:
        if pa.types.is_struct(field.type) and field.type.num_fields:
            yield from ((field.name, *inner) for inner in _list_key_paths(field.type))
        else:
            yield (field.name,)


def _get_values(batch: pa.RecordBatch, key_path: Sequence[str]) -> list[Any]:
    column = batch.column(batch.schema.names.index(key_path[0]))
    for key in key_path[1:]:
        column = pc.struct_field(column, [column.type.get_field_index(key)])
    return _convert_values(column)


def _convert_values(column: pa.Array) -> list[Any]:
    if pa.types.is_float32(column.type):  # through its shortest decimal form: 0.1, not 0.10000000149011612
        column = column.cast(pa.string()).cast(pa.float64())
    return list(column.to_pylist())
