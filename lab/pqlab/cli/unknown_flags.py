"""The error for an unknown flag."""

from typing import Any

import typer

from ..config.parsing import normalize_name, suggest_key
from ..errors import InputError
from .flags import CatalogHelpCommand, format_flag_name

# What OpenSSL, curl and papers call the two parts of a variant argument.
_VARIANT_PART_NAMES = {"group", "groups", "curve", "curves", "kem", "signature", "sig", "sigalgs"}


class FlagSuggestingCommand(CatalogHelpCommand):
    """Replaces typer's suggestions, which count the dashes and so offer `--key` for `--delay`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            # Only the error for an unknown option, whose class is private, has this attribute.
            if not hasattr(error, "possibilities"):
                raise
            flag: str = vars(error)["option_name"]
        sentences = (
            f"{flag} is not a flag of `{ctx.command_path}`.",
            self._suggest_flag(normalize_name(flag)),
            f"See `{ctx.command_path} --help`",
        )
        raise InputError(" ".join(filter(None, sentences)))

    def _suggest_flag(self, typed_name: str) -> str:
        parameter_names = {parameter.name for parameter in self.params}
        if typed_name in _VARIANT_PART_NAMES and "variants" in parameter_names:
            return "Give each variant as an argument, such as X25519MLKEM768+mldsa44."
        flags = [*parameter.opts for parameter in self.params]
        keys = [flag.removeprefix("--") for flag in flags if flag.startswith("--")]
        return suggest_key(typed_name, {normalize_name(key): format_flag_name(key) for key in keys})
