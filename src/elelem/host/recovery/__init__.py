"""Getting over a request that is refused, and over a reply that is no answer."""
