"""The options that say how a file is written, which several commands take."""

from pystan_mix.tables import TableOptions


def table_options(
    sep: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
    date_format: str | None,
    missing: list[str] | None,
    categorical: list[str] | None = None,
) -> TableOptions:
    """Gather them. A repeatable option is None if it was not given."""
    return TableOptions(
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        date_format=date_format,
        categorical=tuple(categorical or ()),
        missing=tuple(missing or ()),
    )
