"""`login` and `logout`, and the choices that a first run offers."""
