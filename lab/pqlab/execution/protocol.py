"""The messages of `pqlab-runner run`. lab/runner/src/protocol.rs defines and documents them."""

from typing import Any, Literal, NotRequired, TypedDict

from ..config.runner_binary import ErrorEvent


class VariantPlan(TypedDict):
    name: str
    tls: dict[str, Any]
    server_command: tuple[str, ...] | None
    client_command: tuple[str, ...] | None


class CellPlan(TypedDict):
    variant: int
    seed: int
    size_bytes: int
    request_bytes: int
    network: dict[str, Any]
    comparison_group: int


class ForcedDrop(TypedDict):
    sender: str
    packet: int


class TracePlan(TypedDict):
    key_log: str
    drop: list[ForcedDrop]


class Plan(TypedDict):
    seed: int
    link: str
    serial: bool
    timeout_s: float | None
    variants: list[VariantPlan]
    cells: list[CellPlan]
    trace: NotRequired[TracePlan]


class Assignment(TypedDict):
    samples: list[list[tuple[int, int]]]


class PreparedVariant(TypedDict):
    certificate_type: str
    proof_depth: int | None
    cosignatures: int | None
    chain_bytes: int
    chain_certificates: int
    client_certificate_type: str | None
    client_chain_bytes: int | None
    client_chain_certificates: int | None
    signature_algorithms: list[str]


class Totals(TypedDict):
    remeasured: int
    peak_open: int
    work_s: float


class PreparedEvent(TypedDict):
    event: Literal["prepared"]
    link: str
    seeded: bool
    timeouts_s: list[float]
    variants: dict[str, PreparedVariant]


class EstimateEvent(TypedDict):
    event: Literal["estimate"]
    wall_s: float
    serial_s: float
    warning: str | None


class StartedEvent(TypedDict):
    event: Literal["started"]
    shards: int
    realtime: bool
    tcp: dict[str, str]
    kernel_hz: int


class RowsEvent(TypedDict):
    event: Literal["rows"]
    byte_count: int


class ProgressEvent(TypedDict):
    event: Literal["progress"]
    fraction: float
    remaining_s: float
    totals: Totals


class FinishedEvent(TypedDict):
    event: Literal["finished"]
    totals: Totals


class ExtendedEvent(TypedDict):
    event: Literal["extended"]


type MeasurementEvent = StartedEvent | ProgressEvent | FinishedEvent
type Event = (
    PreparedEvent | EstimateEvent | RowsEvent | ExtendedEvent | MeasurementEvent | ErrorEvent
)
