"""Named variants and networks. docs/experiments.md gives the sources of the networks."""

VARIANT_PRESETS = {
    "classical": {"group": "X25519", "signature": "ed25519"},
    "hybrid": {"group": "X25519MLKEM768", "signature": "ed25519"},
    "pq": {"group": "X25519MLKEM768", "signature": "mldsa44"},
    "mtc": {
        "group": "X25519MLKEM768",
        "signature": "mldsa44",
        "certificate_type": "mtc-standalone",
    },
    "mtc-landmark": {
        "group": "X25519MLKEM768",
        "signature": "mldsa44",
        "certificate_type": "mtc-landmark",
    },
}
DEFAULT_VARIANTS = ("classical", "hybrid", "pq")

# Only the source of `satellite` specifies a queue: one bandwidth-delay product. The others were
# emulated with netem's default limit of 1,000 packets.
NETWORK_PRESETS: dict[str, dict[str, object]] = {
    "fibre": {"rtt": "4ms", "bandwidth": "20Mbit", "uplink": "5Mbit", "queue": 1000},
    "4g": {"rtt": "70ms", "bandwidth": "12Mbit", "uplink": "12Mbit", "queue": 1000},
    "3g": {"rtt": "300ms", "bandwidth": "1.6Mbit", "uplink": "768kbit", "queue": 1000},
    "satellite": {"rtt": "650ms", "bandwidth": "50Mbit", "uplink": "10Mbit", "queue": "650ms"},
    "lte-m": {"rtt": "120ms", "bandwidth": "1Mbit", "uplink": "1Mbit", "queue": 1000},
    "nb-iot": {"rtt": "3s", "bandwidth": "46kbit", "uplink": "46kbit", "queue": 1000},
}
# `all` is fixed, so that a new preset does not change an existing experiment.
ALL_NETWORKS = ("fibre", "4g", "3g", "satellite", "nb-iot")
NETWORK_ALIASES = {
    "fiber": "fibre",
    "lte": "4g",
    "cat-m1": "lte-m",
    "geo": "satellite",
    "narrowband-iot": "nb-iot",
}
