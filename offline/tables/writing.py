"""Writing a DataFrame to a file."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from stepcue.progress import progress
from stepcue.tables import write_table

BATCH_ROWS = 65_536


def write_frame(frame: pd.DataFrame, path: str | Path) -> None:
    """Write the columns, not the index, as CSV, TSV, Parquet or xlsx. NaN becomes an empty cell."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with progress(f"Writing {path}", len(frame)) as advance:

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in table.to_batches(BATCH_ROWS):
                yield batch
                advance(batch.num_rows)

        write_table(path, table.schema, batches())
