"""An open page while the log grows, in headless Chromium: who may open it, and what an update leaves alone."""

import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import callgate
from tests import needs
from tests.dashboard.logs import append, lines, record, rejecting_gate, turn

expect = needs.module("playwright.sync_api").expect


def wait_for_update(page):
    main = page.locator("main")
    expect(main).not_to_have_attribute("data-version", main.get_attribute("data-version"))


def test_only_the_printed_address_opens_the_dashboard(page, serve, log):
    address = serve(log)
    bare = address.partition("?")[0]
    for path in ("", "?token=wrong", "decisions", "approvals", "export.jsonl", "version"):
        assert page.goto(bare + path).status == 403
        expect(page.get_by_role("heading")).to_have_text("This dashboard is locked")
        assert log.parent.name not in page.content()

    page.goto(f"{address}&tool=tick")
    assert page.url == f"{bare}?tool=tick"
    assert urlsplit(address).query.removeprefix("token=") not in page.content()
    assert page.evaluate("document.cookie") == ""
    wait_for_update(page)

    page.context.clear_cookies()
    expect(page.locator("#live")).to_have_text("Locked")


@pytest.fixture
def neighbour():
    """Another local server: its address, and the headers of each request that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Another server</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_another_local_server_gets_neither_the_cookie_nor_its_path(page, visit, neighbour):
    address, requests = neighbour
    visit("/decisions?tool=tick")
    [cookie] = page.context.cookies()
    assert cookie["path"] not in page.url
    with page.expect_navigation():
        page.evaluate("address => location.assign(address)", address)
    for path in "/approvals", "/static/", "/~/":
        page.goto(address + path)
    assert len(requests) >= 4
    assert [headers for headers in requests if headers["Cookie"] or cookie["path"] in str(headers)] == []
    assert page.evaluate("localStorage.length + document.cookie.length") == 0


def test_a_plain_url_a_reload_and_the_way_back_all_work_once_signed_in(page, visit, log):
    gate = rejecting_gate(log)
    for n in range(60):
        gate.decide_call("bash", {"n": n})
    visit()
    address = f"{page.url}decisions?tool=bash"
    page.goto(address)
    expect(page.locator(".entries tbody tr")).to_have_count(60)
    page.reload()
    expect(page.locator(".entries tbody tr")).to_have_count(60)
    expect(page).to_have_url(address)

    page.locator(".entries a.open").last.click()
    expect(page).to_have_url(re.compile(r":\d+/decisions/[\w-]+$"))
    page.go_back()
    expect(page.locator(".entries a.open").last).to_be_in_viewport()
    expect(page).to_have_url(address)


def test_every_link_and_form_stays_where_the_cookie_is_valid(page, visit, log):
    rejecting_gate(log).decide_call("bash", {})
    visit()
    [cookie] = page.context.cookies()
    for link in "text=Approvals", "text=Decisions", ".entries a.open", "#rollout", ".brand", "text=text and changes":
        targets = page.locator("a, form").evaluate_all(
            "all => all.map(one => one.getAttribute('href') ?? one.getAttribute('action'))"
        )
        assert [target for target in targets if not target.startswith((cookie["path"], "#"))] == []
        with page.expect_navigation():
            page.locator(link).first.click()


def test_an_update_keeps_typed_text_focus_folds_and_sideways_scroll(page, visit, log):
    for n in range(8):
        rejecting_gate(log).decide_call(f"a_long_tool_name_{n}", {})
    page.set_viewport_size({"width": 700, "height": 800})
    visit()
    page.get_by_role("searchbox").fill("half a wo")
    page.get_by_text("Dates").click()
    page.get_by_label("From").fill("2027-01-02T03:04")
    page.locator("#matrix").evaluate("box => box.scrollLeft = 120")
    page.locator("#calls").focus()
    calls = page.locator("#calls strong").inner_text()
    expect(page.locator("#calls strong")).not_to_have_text(calls)
    expect(page.get_by_role("searchbox")).to_have_value("half a wo")
    expect(page.get_by_label("From")).to_be_visible()
    expect(page.get_by_label("From")).to_have_value("2027-01-02T03:04")
    expect(page.locator("#calls")).to_be_focused()
    assert page.locator("#matrix").evaluate("box => box.scrollLeft") == 120


def test_a_slow_click_lands_and_rows_that_are_being_read_stay_put(page, visit, log):
    rollout = rejecting_gate(log).rollout()
    for n in range(50):
        rollout.decide_call("old", {"n": n})
    visit("/decisions")
    row = page.locator("tr", has_text="n=10").first
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    place = row.bounding_box()["y"]
    rollout.decide_call("new", {})
    expect(page.get_by_role("link", name="new", exact=True)).to_be_attached()
    assert row.bounding_box()["y"] == pytest.approx(place, abs=1)

    page.get_by_role("link", name="Overview").hover()
    page.mouse.down()
    expect(page.locator("#live")).to_have_text("Held")
    page.wait_for_timeout(1200)
    page.mouse.up()
    expect(page.locator("#outcomes")).to_be_visible()


def test_a_page_says_when_it_holds_still_for_the_pointer(page, visit):
    visit("/decisions")
    page.locator("tbody tr").first.hover()
    expect(page.locator("#live")).to_have_text("Held")
    expect(page.locator("#live")).to_be_in_viewport()
    page.mouse.move(1, 1)
    expect(page.locator("#live")).to_have_text("Live")
    wait_for_update(page)


def test_calls_age_out_of_a_recent_view_after_the_log_goes_quiet(page, serve, tmp_path):
    address = serve(tmp_path)
    page.goto(address)
    append(tmp_path / "a.jsonl", lines(record(time=time.time() - 58)))
    page.goto(f"{address}&from=1m")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
    expect(page.locator("#live")).to_have_text("Live")


def test_an_order_outlasts_filters(page, visit, log):
    rejecting_gate(log).rollout(labels={"env": "a"}).decide_call("bash", {})
    visit()
    page.locator("#by-tool").get_by_role("link", name="Calls", exact=True).click()
    for link in ("[id='by-label.env'] tbody a", ".buttons a:text('1 hour')", ".chip", "a:text('Clear all')"):
        page.locator(link).first.click()
        expect(page.locator("#by-tool [aria-sort]")).to_have_text("Calls")


@pytest.mark.parametrize(("width", "scheme"), [(320, "light"), (390, "dark")])
def test_nothing_overflows_a_phone(page, visit, log, store, width, scheme):
    tool = "mcp__a_server_with_a_long_name__" + "and_a_tool_with_a_longer_one" * 2
    labels = {"checkpoint": "/mnt/checkpoints/" + "a-long-name" * 6}
    for message in ("No.", "No. " + "x" * 200):
        rollout = rejecting_gate(log, message).rollout("r" * 80, labels=labels)
        [decision] = rollout.decide(turn((tool, {"path": "p" * 300}))).decisions
    callgate.Gate({"default": "ask"}, log=log, store=store).rollout("r" * 80, labels=labels).decide_call(tool, {})
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)

    def check():
        page.wait_for_load_state()
        # Only the grid of rules and tools may scroll sideways, inside its card.
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.outerHTML)"
        assert page.locator("html, .top .wrap, .card, .scroll:not(#matrix)").evaluate_all(too_wide) == [], page.url
        expect(page.locator("#live")).to_be_in_viewport(ratio=1)

    for path in ("/approvals", "/", f"/?tool={tool}", "/decisions", "/by/tool", f"/decisions/{decision.id}"):
        visit(path)
        check()
    for link in ("#rule a[href*='/policies/']", "#rollout"):
        visit(f"/decisions/{decision.id}")
        page.locator(link).click()
        check()
    red = re.search(r"\d+", page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor"))[0]
    assert (int(red) < 128) == (scheme == "dark")
