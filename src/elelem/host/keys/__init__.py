"""The keys that `elelem login` stores: in the system's keyring, or else in a file."""
