"""What stands in for `go` and `cargo` inside the sandbox, and around each binary of tests.

This package is copied there and runs under `python -I -S`, so it imports only the standard
library and itself. Whatever happens, a shim ends as the real program did.
"""
