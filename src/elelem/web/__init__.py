"""Reading and searching the web, for the `fetch` tool and for workflows."""
