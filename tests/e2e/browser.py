"""The console in Debian's Chromium, which can reach nothing but this machine."""

import os
from contextlib import contextmanager, suppress

from playwright.sync_api import expect, sync_playwright

from harness.server import PATIENCE_S, wait_for

CHROMIUM = os.environ.get("CHROMIUM", "/usr/lib/chromium/chromium-headless-shell")
PATIENCE_MS = PATIENCE_S * 1000
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WATCH_CSP = """addEventListener("securitypolicyviolation",
    (event) => console.error(`violation: ${event.effectiveDirective}`))"""
FOCUS = """() => {
    const it = document.activeElement, style = getComputedStyle(it);
    const name = it.ariaLabel ?? (it.labels?.[0] ?? it).textContent;
    return {name, reached: it.tabIndex >= 0, ring: style.outlineStyle !== "none"};
}"""

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


class Console:
    """One tab. `faults` gathers the page's exceptions and violations of its CSP."""

    def __init__(self, browser, url, **options):
        self.url, self.faults, self.requests = url, [], []
        self.context = browser.new_context(**options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.add_init_script(WATCH_CSP)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", self._heard)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.main, self.dialog = self.page.locator("main"), self.page.locator("dialog[open]")

    def _heard(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def await_faults(self, *texts):
        def heard():
            self.page.title()  # events arrive only during a call
            return all(any(text in fault for fault in self.faults) for text in texts)

        with suppress(TimeoutError):
            wait_for(heard, "the browser's reports", PATIENCE_MS / 1000)
        assert heard(), "\n".join(self.faults)

    def tab_to(self, name, by="Tab"):
        """Each stop on the way must have a name and show its focus."""
        for _ in range(40):
            focus = self.page.evaluate(FOCUS)
            if focus["reached"]:
                assert focus["name"] and focus["ring"], focus
                if focus["name"].startswith(name):
                    return
            self.page.keyboard.press(by)
        raise AssertionError(f"{by} does not reach {name}")

    def try_key(self, key):
        self.page.get_by_label("Admin key or token").fill(key)
        self.page.keyboard.press("Enter")

    def sign_in(self, key):
        self.page.goto(f"{self.url}/console/")
        self.try_key(key)
        return self.await_view("Overview")

    def await_view(self, title):
        expect(self.page.locator("h1")).to_have_text(title)
        self.settle()
        return self

    def settle(self):
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def views(self):
        return self.page.locator("nav a").all_inner_texts()

    def open(self, title):
        """Fails if the view could not be drawn."""
        self.page.locator("nav").get_by_text(title, exact=True).click()
        self.await_view(title)
        assert not self.button("Try again").count(), self.main.inner_text()
        return self

    def _front(self):
        return self.dialog if self.dialog.count() else self.page

    def button(self, name):
        return self._front().get_by_role("button", name=name)

    def press(self, name):
        self.button(name).click()
        self.settle()

    def field(self, label):
        return self._front().get_by_label(label, exact=True)

    def fill(self, **values):
        for label, value in values.items():
            self.field(label).fill(value)

    def download(self, name, folder):
        with self.page.expect_download() as started:
            self.button(name).click()
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path

    def tile(self, label):
        return self.page.locator(f".tiles dt:text-is('{label}') + dd strong")

    def rows(self, text=""):
        return self.main.locator("tbody tr", has_text=text)
