from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal

_PAYLOADS = "Let a call ask for arguments, results and error text."


@subcommand(
    "mcp",
    "Serve read-only tools to an assistant, over stdio.",
    argument("--allow-payloads", _PAYLOADS, action="store_true"),
    prints=False,
)
def serve(terminal: Terminal, options: Options) -> None:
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
