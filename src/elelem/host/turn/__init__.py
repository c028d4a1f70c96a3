"""Running one turn of a Session."""
