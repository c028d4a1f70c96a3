"""The confinement of commands. Private to `elelem.workspace.shell`; see docs/security.md.

A `policy` says what a command may touch, and `bubblewrap`, `landlock`, `seatbelt` and `seccomp`
translate it for the kernel. A `jail` is one `command_server` process under one policy, which
starts the commands. The `jail_pool` replaces a jail when the project needs a new policy, as its
`guard`s find; they also put back the protected paths that the kernel could not defend.
"""
