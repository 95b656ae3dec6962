"""Chromium, driven by Playwright, and a page of someone else's that can hold the widget."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# Chromium would start these for each new context, which costs more CPU than most tests do.
_UNUSED_FEATURES = (
    "InitialWebUI PreloadTopChromeWebUI SpareRendererForSitePerProcess WebUIOmniboxAimPopup "
    "WebUIOmniboxFullPopup WebUIOmniboxPopup WebUIReloadButton"
)
# Only the last --disable-features counts, so ours must repeat those that Playwright turns off.
_PLAYWRIGHT_FEATURES = (
    "AimEnabled AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync "
    "DestroyProfileOnBrowserClose HttpsFirstBalancedModeAutoEnable HttpsUpgrades LensOverlay MediaRouter "
    "NetworkTimeServiceQuerying OptimizationHints PaintHolding PreconnectToSearch "
    "SuppressFullscreenFromUnfocusedView ThirdPartyStoragePartitioning"
)
_FLAGS = [
    "--disable-features=" + ",".join(_UNUSED_FEATURES.split() + _PLAYWRIGHT_FEATURES.split()),
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield browser
        browser.close()


def sign_in(page, daemon, route="/"):
    page.goto(daemon.api("POST", "sign-in-links")["url"] + route)
    page.get_by_role("navigation").first.wait_for()
    return page


def slow_down(page, latency_ms):
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    link = {"offline": False, "latency": latency_ms, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", link)


def start_on_same_port(daemon, **options):
    daemon.start(prefix=("sh", "-c", f'exec "$@" --port {daemon.port} 2>&1', "sh"), **options)


class HostSite(ThreadingHTTPServer):
    """Answers every request with `html` and `reply_headers`, and keeps the headers that it was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.html = ""
        self.reply_headers = {}
        self.request_headers = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.other_site = f"http://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_headers.append(dict(self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        for name, value in self.server.reply_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(f"<!doctype html>{self.server.html}".encode())

    def log_message(self, *_):
        pass
