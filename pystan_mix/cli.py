"""The command line: its arguments, and how errors and warnings reach the user.

Each command imports its work only when it runs, so that `--help` need not wait for pandas and
scikit-learn to load. A command's docstring is its help.
"""

import atexit
import gc
import signal
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from pystan_mix import __version__
from pystan_mix.commands.arguments import StrictCommand
from pystan_mix.engine.errors import StanError, exit_on_signal
from pystan_mix.words import say

app = typer.Typer(
    help="Bayesian regression in Stan that tells you whether to trust it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = app.command(cls=StrictCommand)


def _option(metavar: str, description: str, *names: str) -> Any:
    """Declare an option that takes a value, and whose help does not show a default."""
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


# These arguments and options are shared by several commands.
Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, xlsx, Parquet, Stata, SPSS or SAS file.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.nc that `fit` wrote.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For model.nc, report.html, summary.json.")]
Sep = Annotated[str | None, _option("CHAR", "The field separator, or tab.")]
Decimal = Annotated[str | None, _option("CHAR", "The decimal mark: . or ,")]
Encoding = Annotated[str | None, _option("NAME", "The text encoding, such as cp1250.")]
Sheet = Annotated[str | None, _option("NAME", "The workbook's sheet; by default the first.")]
DateFormat = Annotated[str | None, _option("FORMAT", "How dates are written, such as %d/%m/%Y.")]
Categorical = Annotated[list[str] | None, _option("A,B", "Columns to read as categories.")]
Missing = Annotated[list[str] | None, _option("CODE", "A code for a missing value. Repeatable.")]
Level = Annotated[float, typer.Option(help="The probability inside the intervals.")]


def _show_version(asked: bool) -> None:
    if asked:
        say(f"pystan-mix {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass  # This exists only to declare --version, whose callback does the work.


@command
def demo(out: Out = Path("demo")) -> None:
    """Fit scikit-learn's diabetes table with the coupled sampler."""
    from pystan_mix.commands.demo import run_demo

    run_demo(out)


@command
def fit(
    table: Table,
    out: Out,
    target: Annotated[
        str | None, _option("COLUMN", "The column to predict, unless the formula names it.")
    ] = None,
    formula: Annotated[
        str | None, _option("TEXT", "The model's terms, as in 'y ~ dose + f(.) + (1 | clinic)'.")
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="stack, network, gp or online.")
    ] = "stack",
    features: Annotated[list[str] | None, _option("A,B", "Use only these columns.")] = None,
    drop: Annotated[list[str] | None, _option("A,B", "Leave these columns out.")] = None,
    family: Annotated[
        str | None,
        _option("NAME", "The target's family, such as gamma, beta, poisson, ordinal or auto."),
    ] = None,
    zeros: Annotated[
        bool | None,
        typer.Option(
            help="Give the chance of a zero its own function; by default where y calls for it.",
            show_default=False,
        ),
    ] = None,
    weights: Annotated[str | None, _option("COLUMN", "Each row's weight.")] = None,
    weighting: Annotated[
        str | None, _option("NAME", "What the weights are: counts, sampling or auto.")
    ] = None,
    exposure: Annotated[str | None, _option("COLUMN", "What multiplies each row's mean.")] = None,
    trials: Annotated[
        str | None, _option("COLUMN", "The number of which the target is the successes.")
    ] = None,
    censored: Annotated[
        str | None, _option("COLUMN", "1 where the target is a lower bound, -1 where an upper one.")
    ] = None,
    event: Annotated[
        str | None, _option("COLUMN[=VALUE]", "True, or VALUE, where the time was observed.")
    ] = None,
    groups: Annotated[
        str | None, _option("A,B", "Give these groups effects; hold out by the first.")
    ] = None,
    time: Annotated[
        str | None, _option("COLUMN", "Allow a trend and seasons; check by forecasting.")
    ] = None,
    levels: Annotated[
        list[str] | None, _option("A,B", "The target's classes, lowest first.")
    ] = None,
    missing: Missing = None,
    seed: Annotated[int | None, _option("N", "The random seed; by default 0.")] = None,
    assignments: Annotated[
        list[str] | None, _option("ARGUMENT=VALUE", "An estimator's argument. Repeatable.", "--set")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish or extend DIR's fit.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace DIR's fit.")] = False,
    audit: Annotated[
        bool | None,
        typer.Option(
            help="The full log-concavity audit, or none; by default a short one.",
            show_default=False,
        ),
    ] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster.")] = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    categorical: Categorical = None,
) -> None:
    """Fit a table, and write the model, its report and a summary."""
    from pystan_mix.commands.fit import run_fit
    from pystan_mix.commands.formula import target_of
    from pystan_mix.commands.options import build_estimator, check_options_apply, given_settings
    from pystan_mix.commands.request import FitRequest
    from pystan_mix.commands.table_options import table_options

    options = table_options(sep, decimal, encoding, sheet, date_format, missing, categorical)
    role_columns = {
        "sample_weight": weights,
        "exposure": exposure,
        "trials": trials,
        "censored": censored,
        "event": event,
        "groups": groups,
        "time": time,
    }
    settings = given_settings(assignments or [], seed, family, weighting, formula, zeros)
    estimator = build_estimator(model, settings)
    request = FitRequest(
        table=table,
        options=options,
        target=target_of(target, settings.get("formula")),
        features=features or [],
        drop=drop or [],
        out=out,
        resume=resume,
        overwrite=overwrite,
        roles={role: column for role, column in role_columns.items() if column is not None},
        levels=levels or [],
        audit=audit,
        family=settings.get("family"),
        formula=settings.get("formula"),
    )
    check_options_apply(model, settings, request)
    with _cluster(scheduler):
        run_fit(estimator, request)


@command
def predict(
    model: Model,
    table: Table,
    level: Annotated[
        float | None, _option("P", "The share that the intervals cover; by default 0.9.")
    ] = None,
    keep: Annotated[list[str] | None, _option("A,B", "Columns to copy to the output.")] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    quantiles: Annotated[
        list[str] | None, _option("P,Q", "Add these quantiles of a new value.")
    ] = None,
    above: Annotated[
        list[float] | None, _option("VALUE", "Add the probability of exceeding it. Repeatable.")
    ] = None,
    missing: Missing = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    categorical: Categorical = None,
) -> None:
    """Print CSV: mean, sd, lower and upper for each row, or its class and their probabilities."""
    from pystan_mix.commands.predict import OutputColumns, run_predict
    from pystan_mix.commands.table_options import table_options

    options = table_options(sep, decimal, encoding, sheet, date_format, missing, categorical)
    columns = OutputColumns(
        level=level,
        keep=keep or [],
        keep_all=keep_all,
        quantiles=quantiles or [],
        above=above or [],
    )
    run_predict(model, table, options, columns)


@command
def effects(
    model: Model,
    column: Annotated[
        str | None,
        typer.Argument(
            metavar="[COLUMN]", help="Without one, every column's importance.", show_default=False
        ),
    ] = None,
    first: Annotated[
        str | None, _option("A", "Compare the column at this value...", "--from")
    ] = None,
    second: Annotated[str | None, _option("B", "...with the column at this one.", "--to")] = None,
    step: Annotated[float | None, _option("S", "Or add this to each row's own value.")] = None,
    ratio: Annotated[bool, typer.Option("--ratio", help="Divide, and do not subtract.")] = False,
    odds: Annotated[bool, typer.Option("--odds", help="Divide the odds instead.")] = False,
    by: Annotated[
        str | None, _option("COLUMN", "Answer for each of its levels or quartiles.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Set each of those against the first.")
    ] = False,
    quantile: Annotated[
        float | None, _option("P", "Answer for this quantile, and not for the mean.")
    ] = None,
    above: Annotated[
        float | None, _option("VALUE", "Answer for the probability of exceeding it.")
    ] = None,
    horizon: Annotated[
        float | None, _option("T", "Count y only up to this; censored times have a default.")
    ] = None,
    level: Level = 0.9,
) -> None:
    """Print what a column does to the average prediction, with intervals; in a pipe, as CSV."""
    from pystan_mix.commands.effects import run_effects
    from pystan_mix.effects.comparison import Comparison

    of = {"quantile": quantile, "above": above, "horizon": horizon}
    asked = Comparison(first, second, step, "odds" if odds else ratio)
    run_effects(model, column, asked, by=by, compare=compare, level=level, of=of)


@command
def explain(
    model: Model,
    table: Table,
    missing: Missing = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    categorical: Categorical = None,
) -> None:
    """Print CSV: each row's prediction, shared out among the columns by their Shapley values."""
    from pystan_mix.commands.answers import run_explain
    from pystan_mix.commands.table_options import table_options

    options = table_options(sep, decimal, encoding, sheet, date_format, missing, categorical)
    run_explain(model, table, options)


@command
def coefficients(
    model: Model,
    groups: Annotated[
        str | None, _option("NAME", "Print the effect of each of these groups instead.")
    ] = None,
    level: Level = 0.9,
) -> None:
    """Print the formula's coefficients, with intervals; in a pipe, as CSV."""
    from pystan_mix.commands.answers import run_coefficients

    run_coefficients(model, groups, level)


@command
def evaluate(
    model: Model,
    table: Table,
    missing: Missing = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
) -> None:
    """Print the model's scores on a table that has the target; in a pipe, as CSV."""
    from pystan_mix.commands.answers import run_evaluate
    from pystan_mix.commands.table_options import table_options

    options = table_options(sep, decimal, encoding, sheet, date_format, missing)
    run_evaluate(model, table, options)


@command
def report(model: Model, out: Annotated[Path, _option("FILE", "The HTML file to write.")]) -> None:
    """Write a saved model's report again."""
    from pystan_mix.estimators.registry import load

    estimator = load(model)
    if out.exists() and out.samefile(model):
        raise ValueError(
            f"--out {out} is the model itself. Name another file, such as report.html."
        )
    estimator.report(out)
    say(f"Wrote {out}")


@command
def setup() -> None:
    """Provision CmdStan and compile the programs, ahead of time."""
    from pystan_mix.commands.setup import run_setup

    run_setup()


def _cluster(scheduler: str | None) -> AbstractContextManager[Any]:
    """Return a context in which work goes to this Dask scheduler, if one was named."""
    if scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "--scheduler needs dask.distributed. Install pystan-mix with its `dask` extra."
        ) from None
    try:
        return Client(scheduler, timeout=10)
    except OSError as error:
        raise ValueError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without the file and line that Python would add."""
    say(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    """Run a command. Bad input exits with status 2, and a CmdStan failure with 1."""
    signal.signal(signal.SIGTERM, exit_on_signal)
    warnings.showwarning = _show_warning
    gc.set_threshold(200_000)  # or the imports keep stopping to look for garbage
    atexit.register(gc.freeze)  # nor need the interpreter look on its way out
    try:
        app(prog_name="pystan-mix")
    except (ValueError, OSError, StanError) as error:
        say(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, StanError) else 2)
