"""One colour for each message and each time category, the same in every figure."""

from ..charts.style import COLOURS
from .critical_path import TimeCategory

BLUE, RED, GREEN, PINK, ORANGE, SKY_BLUE, INDIGO, OLIVE, DARK_RED, TEAL, PURPLE = COLOURS
LIGHT_GREY, DARK_GREY, BLACK, BROWN = "#b4b4b4", "#666666", "#222222", "#8a4b00"

_MESSAGE_COLOURS = {
    "ClientHello": BLUE,
    "HelloRetryRequest": PURPLE,
    "ServerHello": SKY_BLUE,
    "EncryptedExtensions": OLIVE,
    "CertificateRequest": TEAL,
    "Certificate": ORANGE,
    "CompressedCertificate": ORANGE,
    "CertificateVerify": PINK,
    "Finished": INDIGO,
    "request": DARK_RED,
    "response": GREEN,
}
CATEGORY_COLOURS = {
    TimeCategory.LATENCY: "#d5d5d5",
    TimeCategory.HELLO_RETRY: PURPLE,
    TimeCategory.WINDOW: ORANGE,
    TimeCategory.PACING: OLIVE,
    TimeCategory.LOSS_RECOVERY: RED,
    TimeCategory.TRANSMISSION: SKY_BLUE,
    TimeCategory.CLIENT_CPU: BLUE,
    TimeCategory.SERVER_CPU: GREEN,
    TimeCategory.HOST: DARK_GREY,
}


def get_message_colour(name: str) -> str:
    return _MESSAGE_COLOURS.get(name, DARK_GREY)
