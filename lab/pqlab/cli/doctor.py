import typer

from ..errors import MachineError
from .output import create_console
lazy from ..execution.doctor import run_checks

EXAMPLES = ("pqlab doctor",)


def run_command() -> None:
    """Check this machine's capabilities, and print a fix for each problem."""
    check_results = run_checks()
    console = create_console()
    for result in check_results:
        label, style = ("ok  ", "green") if result.passed else ("FAIL", "red")
        console.print(label, style=style, end=" ")
        console.print(f"{result.name}: {result.detail}", soft_wrap=True)
        if result.fix:
            console.print(f"     Fix: {result.fix}", soft_wrap=True)
    if not all(result.passed for result in check_results):
        raise typer.Exit(MachineError.exit_code)
