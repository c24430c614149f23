"""Print a measured figure beside its target, and mark it if it misses."""

# `python -m benchmarks` collects the lines that end with this.
MISSED = "MISSED"


def report_figure(
    name: str,
    value: float,
    detail: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print one line with `value`, its `detail` in brackets, and its target if it has one."""
    is_missed = False
    if at_most is not None:
        detail += f"; target {at_most:g} or less"
        is_missed = value > at_most
    elif at_least is not None:
        detail += f"; target {at_least:g} or more"
        is_missed = value < at_least
    figure = f"{value:>7}" if isinstance(value, int) else f"{value:>7.2f}"
    line = f"{name:<66}{figure}  ({detail})"
    print(f"{line}  {MISSED}" if is_missed else line, flush=True)


def report_ratio(
    name: str,
    slow: float,
    fast: float,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print the ratio of two times, which are in seconds, beside its target."""
    detail = f"{slow:.3f} s / {fast:.3f} s"
    report_figure(name, slow / fast, detail, at_most=at_most, at_least=at_least)
