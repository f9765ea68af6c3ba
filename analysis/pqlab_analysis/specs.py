"""The `[[figure]]` and `[[published]]` tables of an experiment file (see docs/figures.md).

Values in `select` are in the units of the samples' columns: `rtt_ms = 35.0`.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from .schema import MEAN, TIME_METRICS, DimensionValue, MetricName, Percentile, Statistic

Quantity = Literal["time", "value", "rate", "added", "increase"]
StatisticName = Literal[Percentile, "mean"]
CellSelector = dict[str, DimensionValue | list[DimensionValue]]


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


NameList = Annotated[list[str], BeforeValidator(_as_list)]


class _BaseSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    metric: MetricName = "ttlb"
    select: Annotated[list[CellSelector], BeforeValidator(_as_list)] = []
    """The cells that match any of these selectors; with none, every cell."""
    pool: NameList = []
    show: Quantity

    @property
    def shows_difference(self) -> bool:
        return self.show in ("added", "increase")

    @property
    def quantity(self) -> str:
        """The argument of `Estimate.get_interval` that `show` is derived from."""
        return self.show if self.shows_difference else "time"

    @property
    def _default_statistic(self) -> Statistic:
        return 50 if self.metric in TIME_METRICS else MEAN

    def _validate_rate(self, statistics: list[Statistic]) -> None:
        if self.show == "rate" and (self.metric != "server_cpu_ms" or statistics != [MEAN]):
            raise ValueError('show = "rate" needs the mean of metric = "server_cpu_ms"')


class FigureSpec(_BaseSpec):
    """One figure. A varying axis that it does not name becomes series or panels."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")
    kind: Literal["lines", "bars", "cdf", "heatmap"] = "lines"
    title: str = ""
    caption: str = ""
    show: Quantity = "increase"
    percentiles: Annotated[list[StatisticName], BeforeValidator(_as_list), Field(min_length=1)] = []
    x: str | None = None
    y: str | None = None
    series: NameList = []
    panels: NameList = []
    value_limits: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    value_scale: Literal["auto", "linear", "log"] = "auto"
    x_scale: Literal["auto", "linear", "log"] = "auto"
    shared_scale: bool = True
    intervals: Literal["auto", "bands", "whiskers", "none"] = "auto"
    footnote: bool | str = True

    @property
    def shows_difference(self) -> bool:
        return self.kind != "cdf" and super().shows_difference

    @property
    def statistics(self) -> list[Statistic]:
        return list(dict.fromkeys(self.percentiles)) or [self._default_statistic]

    @property
    def drawn_percentiles(self) -> list[int]:
        """The percentiles of a time that the figure shows."""
        if self.kind == "cdf" or self.metric not in TIME_METRICS:
            return []
        return sorted(statistic for statistic in self.statistics if statistic != MEAN)

    @model_validator(mode="after")
    def _validate_presentation(self) -> Self:
        self._validate_rate([] if self.kind == "cdf" else self.statistics)
        if self.value_limits:
            low, high = self.value_limits
            if low >= high:
                raise ValueError(f"value_limits must be [low, high], but is [{low:g}, {high:g}]")
            if low <= 0 and self.value_scale == "log" and not self.shows_difference:
                raise ValueError(f'value_scale = "log" needs value_limits above 0, not {low:g}')
        if self.x_scale != "auto" and self.kind != "lines":
            raise ValueError(f'x_scale needs kind = "lines", but kind is "{self.kind}"')
        if not self.shared_scale and (self.value_limits or self.kind == "heatmap"):
            raise ValueError("shared_scale = false cannot be used with value_limits or a heatmap")
        unsupported_intervals = {"bars": ["bands"], "heatmap": ["bands", "whiskers", "none"]}
        if self.intervals in unsupported_intervals.get(self.kind, []):
            raise ValueError(f'kind = "{self.kind}" cannot have intervals = "{self.intervals}"')
        return self

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        if self.kind == "cdf" and self.x:
            raise ValueError(f'kind = "cdf" plots time on its x axis; remove x = "{self.x}"')
        if self.kind != "cdf" and not self.x:
            raise ValueError(f'kind = "{self.kind}" needs x, such as x = "size"')
        if self.kind == "heatmap" and not self.y:
            raise ValueError('kind = "heatmap" needs y, such as y = "rtt"')
        if self.kind != "heatmap" and self.y:
            raise ValueError(f'y = "{self.y}" needs kind = "heatmap", but kind is "{self.kind}"')
        if self.kind == "heatmap" and self.series:
            raise ValueError(f'kind = "heatmap" takes no series; move {self.series} to panels')
        return self


class PublishedSpec(_BaseSpec):
    """A published number to compare with the measured one."""

    source: str
    """Its location in the publication, such as "Figure 3"."""
    show: Quantity = "time"
    percentile: StatisticName | None = None
    value: Annotated[list[float], BeforeValidator(_as_list), Field(min_length=1, max_length=2)]
    """A number or a range: in the metric's unit, in per cent, or a ratio with `over`."""
    over: str | None = None
    """The variant whose value divides the measured one."""
    tolerance: float = Field(default=0.0, ge=0)
    """The precision of `value`, in its unit."""
    relative_tolerance: float = Field(default=0.0, ge=0)
    """In per cent of `value`. It adds to `tolerance`."""
    reason: str = "unknown"
    """Shown if the measured value differs."""

    @property
    def statistic(self) -> Statistic:
        return self.percentile or self._default_statistic

    @model_validator(mode="after")
    def _validate_statistic(self) -> Self:
        self._validate_rate([self.statistic])
        return self
