"""From files to DataFrames, and from their columns to a matrix of numbers."""

from .encoder import MAX_COLUMNS, Column, Encoder, ExtrapolationWarning
from .export import spreadsheet_safe
from .frames import as_frame, named_frame, unmasked
from .gauge import Gauge
from .infer_category import MAX_LEVELS
from .joint import JointEncoder
from .names import find_column, split_names
from .observations import without_summaries
from .options import TableOptions
from .reading import read_blocks, read_table, read_text_columns
from .target import choose_columns, split_target

__all__ = [
    "MAX_COLUMNS",
    "MAX_LEVELS",
    "Column",
    "Encoder",
    "ExtrapolationWarning",
    "Gauge",
    "JointEncoder",
    "TableOptions",
    "as_frame",
    "choose_columns",
    "find_column",
    "named_frame",
    "read_blocks",
    "read_table",
    "read_text_columns",
    "split_names",
    "split_target",
    "spreadsheet_safe",
    "unmasked",
    "without_summaries",
]
