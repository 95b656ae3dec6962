"""Every module here gives the daemon routes through `routes(runtime, auth)`."""
