"""What runs inside the user's Python, to record what pytest and unittest do there.

elelem never imports these modules. It copies them beside a `sitecustomize`, which calls
`start.install`. So they run on any Python from 3.8, with the standard library alone, and a fault
in them must never reach the tests.
"""
