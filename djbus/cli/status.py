from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight import verdict

_TONES = {"ok": "good", "degraded": "warn", "stalled": "bad"}


def _run(terminal: Terminal, options: Options) -> None:
    health = verdict.health()

    def show() -> None:
        terminal.say(Toned(health.verdict, _TONES[health.verdict]))
        for reason in health.reasons:
            terminal.say(reason, indent=2)

    terminal.answer(health, show)
    if health.verdict == "stalled":
        raise Exit.UNHEALTHY.error("The bus is stalled.")


STATUS = Subcommand("status", "Say whether anything is wrong, and what.", _run)
