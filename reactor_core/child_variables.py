"""The few environment variables that a child inherits. It gets no others, so it gets no API keys."""

import os

_BASICS = ("PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "JAVA_HOME")
CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)
PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# What `git push`, `systemctl --user`, `notify-send` and `reactor` need to find the service that they talk to.
_LOGIN = (
    "HOME",
    "TMPDIR",
    "REACTOR_HOME",
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
)


def basic_variables() -> dict[str, str]:
    """The variables that every command gets, even in a sandbox."""
    return {"PATH": os.defpath} | {
        name: value
        for name, value in os.environ.items()
        if name in _BASICS
        or name in CERTIFICATES
        or name.startswith("LC_")
        or (name.lower() in PROXIES and "@" not in value)  # "@" follows a password
    }


def login_variables() -> dict[str, str]:
    """The basic variables, and those that lead to the user's own files and services."""
    return basic_variables() | {
        name: value for name, value in os.environ.items() if name in _LOGIN or name.startswith("XDG_")
    }
