from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal


def _arguments(parser: Parser) -> None:
    text = "Let a call ask for arguments, results and error text."
    parser.add_argument("--allow-payloads", action="store_true", help=text)


def _run(terminal: Terminal, options: Options) -> None:
    try:
        # Late, as the SDK is an extra, and slow to import.
        from djbus.mcp import server
    except ImportError as error:
        if (error.name or "").startswith("djbus"):
            raise
        raise Exit.REFUSED.error(
            f'`bus mcp` needs version 2 of the MCP SDK: pip install "djbus[mcp]". ({error})'
        ) from None
    server.BusServer(allows_payloads=options.allow_payloads).run()


SUBCOMMAND = Subcommand(
    "mcp", "Serve read-only tools to an assistant, over stdio.", _run, _arguments, prints=False
)
