"""The language server: the only package that knows LSP.

`state` decides what to check and holds the results, `features` turns results into LSP, and `app`
connects them to the client.
"""
