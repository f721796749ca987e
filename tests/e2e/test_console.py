"""The console in Chromium, against the real binary and llama-server."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import Error, expect

from admin_port import KvsealWithAdmin
from browser import Console, chromium
from harness import ask, document, model, wait_for
from salted_mock import CHAT, COMPLETIONS, Mock, chat

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
REVERSED = "\u202egnp.exe"
LONG = "W" * 250


@pytest.fixture(scope="module")
def server():
    """Beside llama-server stands an engine that loses the salt on one route."""
    leaky = Mock(routes=(CHAT, COMPLETIONS), drops_salt=(COMPLETIONS,)).start()
    settings = {"models": [model(), leaky.entry(name="leaky")], "watch": {"probes": 8}}
    with closing(leaky), KvsealWithAdmin(**settings) as kvseal:
        kvseal.start()
        kvseal.operator = kvseal.make_key("--role", "operator")

        def proofs():
            models = kvseal.admin.request("GET", "/v1/status", key=kvseal.operator).json()["models"]
            routes = [route for it in models for route in it["replicas"][0]["routes"]]
            return sorted(route["proof"] for route in routes)

        wait_for(lambda: proofs() == ["isolated"] * 3 + ["leaks"], "the proofs")
        yield kvseal


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def console(browser, server):
    """Whatever the test does, the page breaks no rule, asks no other host and stores nothing."""
    tab = Console(browser, server.admin.url)
    yield tab
    assert tab.faults == []
    for url in tab.requests:
        assert re.fullmatch(rf"(blob:)?{server.admin.url}/[a-z0-9/.#-]*", url)
    assert tab.context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
    assert tab.page.evaluate("sessionStorage.length") == 0
    tab.context.close()


def admin(server, path, **body):
    reply = server.admin.request("POST", f"/v1/{path}", body, server.operator)
    assert reply.status == 200, reply.body
    return reply.json()


def new_key(server, scope, **terms):
    return admin(server, "keys/create", scope=scope, **terms)["key"]


def works(server, key):
    return server.request("GET", "/v1/models", key=key).status == 200


def test_from_a_new_key_to_a_certificate(console, server, tmp_path):
    console.sign_in(server.operator).open("Keys").press("Create a key")
    console.fill(Org="acme", Project="chat", User="alice/smith")
    console.press("Create")
    key = console.dialog.locator("pre").inner_text()
    console.press("Done")
    expect(console.rows("acme/chat/alice%2Fsmith")).to_have_count(1)
    assert key not in console.page.content()

    before = admin(server, "history")["points"]
    replies = [ask(server.client(key), document("alice", 100)) for _ in range(2)]
    assert replies[1].cached_tokens > 0
    prompt, cached = 2 * replies[0].prompt_tokens, sum(it.cached_tokens for it in replies)

    def grown(name):
        now = admin(server, "history")["points"]
        return sum(point[name] for point in now) - sum(point[name] for point in before)

    wait_for(lambda: grown("requests") == 2, "the requests to settle")
    assert (grown("prompt_tokens"), grown("cached_tokens")) == (prompt, cached)
    assert admin(server, "history", span="day")["points"][-1]["tiers"][0]["used"] > 0
    console.open("Cache")
    expect(console.main.locator(".series-0 .bars")).to_have_attribute("d", re.compile("^M"))
    tier_use = console.page.get_by_role("region", name="Tier use")
    tier_use.locator("svg").hover()
    expect(tier_use.locator("figcaption")).to_contain_text(re.compile(r"memory [\d.]+ \w*B"))
    console.open("Tenants")
    for action, shown in ("Policy of", "reuseusersettings"), ("Advice for", "Too little data"):
        console.press(f"{action} acme/chat")
        expect(console.dialog).to_contain_text(shown)
        console.press("Close")
    console.press("Usage of acme/chat")
    console.await_view("Usage")
    expect(console.tile("Requests")).to_have_text("2")
    shown = float(console.tile("Hit rate").inner_text().removesuffix("%"))
    assert shown == pytest.approx(100 * cached / prompt, abs=0.051)
    console.open("Log").fill(Scope="acme/chat/alice%2Fsmith")
    console.field("Kind").select_option("Requests")
    expect(console.rows()).to_have_count(4)

    console.open("Erasure").fill(Org="acme", Project="chat", User="Alice/smith", Reference="DSR-17")
    console.press("Preview")
    expect(console.page.get_by_role("alert")).to_contain_text('did you mean "alice/smith"')
    console.fill(User="alice/smith")
    console.press("Preview")
    expect(console.dialog).to_contain_text("Cache keys to destroy1API keys to revoke1")
    console.dialog.get_by_label("To confirm").fill("alice")
    console.press("Erase")
    expect(console.dialog).to_contain_text("Nothing was erased")
    assert works(server, key)
    console.dialog.get_by_label("To confirm").fill("alice/smith")
    console.press("Erase")
    certificate = console.download("Download certificate", tmp_path)
    assert not works(server, key)
    console.press("Done")

    trust = console.download("Download public keys", tmp_path)
    assert "DSR-17" in server.run("verify", certificate, "--trust", trust).stdout
    console.rows("DSR-17").get_by_role("button").click()
    (tmp_path / "again").mkdir()
    again = console.download("Download certificate", tmp_path / "again")
    assert again.read_bytes() == certificate.read_bytes()


def test_a_person_and_a_name_that_has_no_key(console, server, tmp_path):
    keys = [new_key(server, scope) for scope in ("hr/a/pat", "hr/b/u-7", "hr/a/sam")]
    console.sign_in(server.operator).open("Erasure")
    trust = console.download("Download public keys", tmp_path)
    console.fill(Org="hr", Project="a", User="nobody")
    console.press("Preview")
    statement = console.download("signed statement", tmp_path)
    assert "nobody" in server.run("verify", statement, "--trust", trust, status=1).stdout

    console.field("What to erase").select_option("person")
    console.fill(**{"User names, one on each line": "pat\n\nu-7\n"}, Reference="DSR-18")
    console.press("Preview")
    console.dialog.get_by_label("To confirm").fill("pat")
    console.press("Erase")
    files = [console.download(f"Download {it}", tmp_path) for it in ("certificate", "secret")]
    server.run("verify", files[0], "--trust", trust, "--person", "u-7", "--secret", files[1])
    assert [works(server, key) for key in keys] == [False, False, True]


def test_a_leak_has_its_cause_and_remedy_and_no_verdict_outlasts_the_server(console, server):
    console.sign_in(server.operator)
    expect(console.tile("Isolated routes")).to_have_text("3 of 4")
    expect(console.page.get_by_role("alert")).to_contain_text("1 route closed")
    leak = console.rows().first
    expect(leak).to_contain_text(re.compile("leaky.*/v1/completions.*leaks.*closed.*by another"))
    expect(leak).to_contain_text("Remedy")

    console.page.clock.install()
    console.open("Alerts")
    expect(console.rows("route-leaks")).to_have_count(1)
    console.open("Overview").page.route("**/v1/status", lambda route: route.abort())
    console.page.clock.fast_forward(11000)
    expect(console.page.get_by_role("alert")).to_contain_text("did not answer")
    expect(console.rows()).to_have_count(0)
    console.page.unroute("**/v1/status")
    console.press("Try again")
    expect(console.rows("isolated")).to_have_count(3)


def test_an_alert_shows_its_evidence_and_its_response_is_lifted(console, server):
    key = new_key(server, f"wary/{MARKUP}/eve")
    admin(
        server,
        "policy/set",
        scope="wary",
        reuse="project",
        on_probing="suspend",
        value_at_risk="9000",
    )
    guesses = (f"{document('known', 40)} guess {number}" for number in range(1000))
    wait_for(lambda: chat(server, key, next(guesses), "leaky").status == 403, "a suspension")
    console.sign_in(server.operator).open("Audit plan")
    expect(console.rows().first).to_contain_text(f"wary/{MARKUP}9,0001")
    console.open("Alerts").field("Show").select_option("With a response in force")
    expect(console.rows()).to_have_text([re.compile(f"probing.*{re.escape(MARKUP)}.*suspended")])
    console.main.get_by_text("Evidence").click()
    expect(console.main.get_by_text("first seen")).to_be_visible()
    console.press("Lift the response")
    console.press("Lift")
    expect(console.main).to_contain_text("All quiet")
    assert chat(server, key, "hello", "leaky").status == 200


def test_each_role_sees_its_own(console, server):
    member = new_key(server, "initech/app/peter")
    new_key(server, "globex/app/hank")
    console.page.goto(console.url)
    for key, message in ("kvs_wrong", "wrong, revoked or expired"), (member, "needs an admin key"):
        console.try_key(key)
        expect(console.page.get_by_role("alert")).to_contain_text(message)

    for role, org in ("org-admin", "initech"), ("auditor", "initech"), ("auditor", ""):
        key = new_key(server, org, role=role) if org else server.make_key("--role", role)
        console.try_key(key)
        expect(console.page.locator("nav")).to_be_visible()
        assert ("Cache" in console.views()) == (not org)
        text = "".join(console.open(view).main.inner_text() for view in console.views())
        assert "peter" in text
        assert ("globex" in text, "leaky" in text) == (not org, not org)
        for action in "Create a key", "Revoke", "Preview":
            assert (action in text) == (role == "org-admin"), action
        admin(server, "keys/revoke", key=key)
        console.page.locator("nav").get_by_text("Keys").click()
        expect(console.main).to_contain_text("expired or was revoked")
        assert "peter" not in console.page.content()


def test_hostile_names_stay_text(console, server):
    scope = f"{MARKUP}/{REVERSED}"
    ask(server.user(f"{scope}/{LONG}"), "hello")
    new_key(server, f"{scope}/gone")
    admin(server, "erase", scope=f"{scope}/gone", ref=MARKUP + REVERSED)
    admin(server, "holds/set", scope=scope, reason=MARKUP + LONG[:200])
    new_key(server, "שלום/مرحبا")
    console.sign_in(server.operator)
    for view in "Tenants", "Usage", "Audit plan", "Log", "Erasure", "Keys":
        console.open(view)
        assert f"{MARKUP}/‹U+202E›gnp.exe" in console.main.text_content(), view
        assert "\u202e" not in console.main.inner_html(), view
        assert not console.main.locator("img").count(), view
        for width in 360, 1280:
            console.page.set_viewport_size({"width": width, "height": 720})
            assert console.page.evaluate("document.documentElement.scrollWidth") == width, view
    org, project = (it.bounding_box() for it in console.rows("שלום").locator("bdi").all())
    assert org["x"] < project["x"]


def test_the_policy_stops_what_a_bug_would_let_in(console, server):
    injected = (
        "<script>window.ran = true</script><style>body {display: none}</style>"
        f'<script src="{server.url}/live"></script></body>'
    )

    def inject(route):
        page = route.fetch()
        route.fulfill(response=page, body=page.text().replace("</body>", injected))

    console.page.route("**/console/", inject)
    console.sign_in(server.operator)
    assert console.page.evaluate("window.ran") is None
    for script, error in [
        ("document.body.innerHTML = '<b>'", "TrustedHTML"),
        ("trustedTypes.createPolicy('default', {})", "disallowed"),
        (f"fetch('{server.url}/live', {{mode: 'no-cors'}})", "Failed to fetch"),
    ]:
        with pytest.raises(Error, match=error):
            console.page.evaluate(script)
    rules = "script-src-elem", "style-src-elem", "connect-src", "require-trusted-types-for"
    console.await_faults(*(f"violation: {rule}" for rule in rules))

    console.page.unroute("**/console/")
    console.page.goto(f"{server.url}/live")
    frame = "(src) => document.body.append(Object.assign(document.createElement('iframe'), {src}))"
    console.page.evaluate(frame, f"{console.url}/console/")
    console.await_faults("frame-ancestors")
    console.faults.clear()
    console.requests.clear()


def test_only_the_files_need_no_key(server):
    for path in "/console/", "/console/main.js":
        assert server.admin.request("GET", path).status == 200
        assert server.admin.request("POST", path, {}).status == 401
        assert server.request("GET", path).status == 404
    for path in "/console/../v1/status", "/console/none.js", "/console//main.js", "/main.js":
        assert server.admin.request("GET", path).status == 401


def test_the_keyboard_is_enough(console, server):
    page, keys = console.page, console.page.keyboard

    def use(name, then="Enter", by="Tab"):
        console.tab_to(name, by)
        keys.press(then)

    def type_in(**values):
        for label, value in values.items():
            console.tab_to(label)
            keys.type(value)

    def visit(view):
        use(view, by="Shift+Tab")
        console.await_view(view)
        expect(page.locator("h1")).to_be_focused()

    page.goto(console.url)
    expect(page.get_by_label("Admin key")).to_be_focused()
    keys.insert_text(server.operator)
    keys.press("Enter")
    console.await_view("Overview")
    use("Prompt tokens", then="Home")
    expect(page.locator(":focus figcaption")).to_contain_text(re.compile(r"Reused \d"))

    visit("Keys")
    use("Create a key")
    keys.press("Escape")
    expect(console.button("Create a key")).to_be_focused()
    made = []
    for user in "x", "y":
        use("Create a key")
        type_in(Org="kb", Project="p", User=f"{user}\n")
        made.append(console.dialog.locator("pre").inner_text())
        console.settle()
        use("Done")
    use("Revoke key")
    use("Revoke")
    expect(page.locator("h1")).to_be_focused()
    assert [works(server, key) for key in made] == [True, False]

    visit("Erasure")
    type_in(Org="kb", Project="p", User="x\n")
    expect(console.dialog.get_by_label("To confirm")).to_be_focused()
    keys.type("x\n")
    expect(console.dialog.locator("h2")).to_have_text("Erased")
    with page.expect_download() as started:
        use("Download certificate")
    assert started.value.path().read_text().count(".") == 2
    assert not works(server, made[0])
    keys.press("Escape")
    use("Sign out", by="Shift+Tab")
    expect(page.get_by_label("Admin key")).to_be_focused()


def test_older_records_follow_without_a_gap(console, server):
    for number in range(60):
        admin(server, "policy/set", scope="paged", concurrency=str(number + 1))
    console.sign_in(server.operator).open("Log").fill(Scope="paged")
    console.press("Search")
    expect(console.rows()).to_have_count(50)
    console.press("Look further back")
    shown = [re.search(r'"(\d+)"', row)[1] for row in console.rows().all_inner_texts()]
    assert shown == [str(number) for number in range(60, 0, -1)]
    console.fill(Contains='"17"')
    console.press("Search")
    console.press("Open record")
    assert json.loads(console.dialog.locator("pre").inner_text())["rules"] == {"concurrency": "17"}
