"""The language server: the only package that knows LSP.

`workers` runs analyses in other processes, `state` decides what to check and holds the results,
`features` turns results into LSP, and `app` connects them to the client.
"""


def main() -> None:
    """Serves one client on standard input and output."""
    # Workers import this package too, and must not pay half a second for pygls.
    from cuq_lsp.server.app import serve

    serve()
