"""Recompute a matrix's hash as docs/formats.md defines it: python matrix_hash.py MATRIX.parquet"""

import struct
import sys
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from blake3 import blake3

BLOCK_ROWS = 65_536
NAMES = {"bool": "bool", "int64": "int", "double": "float", "timestamp[us, tz=UTC]": "time", "date32[day]": "date"}


def text(string: str) -> bytes:
    return struct.pack("<I", len(string.encode())) + string.encode()


def type_name(kind: pa.DataType) -> str:
    return f"list<{type_name(kind.value_type)}>" if pa.types.is_list(kind) else NAMES.get(str(kind), "string")


def value(cell: Any, kind: str) -> bytes:
    if kind.startswith("list<"):
        items = (b"\1" + value(item, kind[5:-1]) if item.is_valid else b"\0" for item in cell)
        return struct.pack("<I", len(cell)) + b"".join(items)
    if kind in ("time", "date"):
        return struct.pack("<q", cell.value)
    if kind == "string":
        return text(cell.as_py())
    return struct.pack({"bool": "?", "int": "<q", "float": "<d"}[kind], cell.as_py())


def column_hash(column: pa.ChunkedArray) -> bytes:
    kind = type_name(column.type)
    whole = blake3(text(kind) + struct.pack("<Q", len(column)))
    for start in range(0, len(column), BLOCK_ROWS):
        cells = list(column.slice(start, BLOCK_ROWS))
        bits = sum(cell.is_valid << row for row, cell in enumerate(cells))
        values = b"".join(value(cell, kind) for cell in cells if cell.is_valid)
        whole.update(blake3(bits.to_bytes((len(cells) + 7) // 8, "little") + values).digest())
    return whole.digest()


def matrix_hash(table: pa.Table) -> str:
    columns = (text(name) + column_hash(table[name]) for name in table.column_names)
    return blake3(text("backfold matrix 1") + b"".join(columns)).hexdigest()


if __name__ == "__main__":
    print(matrix_hash(pq.read_table(sys.argv[1])))
