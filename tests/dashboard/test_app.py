import csv
import html
import io
import json
import re

import pytest

import callgate
from tests.dashboard import counting
from tests.dashboard.logs import append, lines, record, rejecting_gate


def text(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links(response):
    return [html.unescape(link) for link in re.findall(r'href="(/[^"#]*)', response.text)]


def table(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def test_every_kind_of_link_leads_to_a_page(simulated, site):
    client = site(simulated)
    waiting, kinds = ["/"], set()
    while waiting:
        link = waiting.pop(0)
        kind = re.sub(r"=[^&]*|(?<=s/)[^/?]+", "", link)
        if kind not in kinds and kind.count("&") < 1 + (len(kinds) < 25):
            kinds.add(kind)
            response = client.get(link)
            assert response.status_code == 200, link
            waiting += links(response)
    assert {"/decisions/", "/rollouts/?step", "/policies/", "/by/risk", "/?rule", "/export.csv"} <= kinds


def test_a_decision_shows_its_rule_as_it_then_stood(tmp_path, site):
    old, new = (rejecting_gate(tmp_path / "host", words).decide_call("a", {}) for words in ("Old words", "New words"))
    client = site(tmp_path)
    assert "message: Old words" in text(client.get(f"/decisions/{old.id}"))
    page = client.get(f"/decisions/{new.id}")
    assert "message: New words" in text(page)
    changes = text(client.get(next(link for link in links(page) if link.startswith("/policies/"))))
    assert re.search(r'- "message": "Old words" \+ "message": "New words"', changes)


def test_a_decision_shows_its_approver_and_result_and_no_secret(tmp_path, site):
    rollout = callgate.Gate({"default": "ask"}, log=tmp_path).rollout()
    decision = rollout.decide_call("login", {"user": "ops", "password": "hunter2"}, id="a")
    rollout.approve("a", by="on-call")
    rollout.record("a", TimeoutError())
    page = text(site(tmp_path).get(f"/decisions/{decision.id}"))
    assert "executed login" in page
    assert "Approved by on-call" in page
    assert "Masked in the log: args.password" in page
    assert "Result failed" in page
    assert "hunter2" not in page


def test_a_trace_id_finds_its_decision_and_is_shown_there(tmp_path, site):
    trace_id = "0af7" * 8
    append(tmp_path / "a.jsonl", lines(record(), record(trace_id=trace_id), record()))
    client = site(tmp_path)
    [link] = {link for link in links(client.get(f"/decisions?q={trace_id}")) if link.startswith("/decisions/")}
    assert f"Trace id {trace_id}" in text(client.get(link))


def test_a_rollout_shows_its_turns_in_order_across_files_and_pages(tmp_path, site):
    turns = [record(rollout="r", step=n, turn=n, position=0, time=2e9 - n) for n in range(1, 131)]
    append(tmp_path / "a.jsonl", lines(*turns[1::2]))
    append(tmp_path / "b.jsonl", lines(*turns[::2]))
    client = site(tmp_path)
    pages = text(client.get("/rollouts/r")) + text(client.get("/rollouts/r?page=2"))
    assert re.findall(r"Turn (\d+)", pages) == [str(n) for n in range(1, 131)]


def test_a_turn_that_was_cut_before_any_call_is_listed(tmp_path, site):
    response = {"choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": "Let me"}}]}
    callgate.Gate(log=tmp_path).decide(response)
    page = text(site(tmp_path).get("/"))
    assert "Turns cut off 100%" in page
    assert "no calls The response's stop is length" in page


def test_fields_of_the_wrong_type_break_no_page(tmp_path, site):
    names = "labels args context tags shadow masked tool rule message by policy stop size turn position model call_id"
    odd = [record(action="reject", **dict.fromkeys(names.split(), value)) for value in (7, "x", [[1]], {"a": {}}, None)]
    append(tmp_path / "a.jsonl", lines(*odd))
    client = site(tmp_path)
    assert "5 calls" in text(client.get("/decisions"))
    for path in [
        "/",
        "/export.csv",
        *(f"/decisions/{r['id']}" for r in odd),
        *(f"/rollouts/{r['rollout']}" for r in odd),
    ]:
        assert client.get(path).status_code == 200


def test_a_time_with_no_offset_is_local(tmp_path, site, zone):
    zone("EST5")
    append(tmp_path / "a.jsonl", lines(record(time=1_800_000_000)))
    client = site(tmp_path)
    assert "Fri 15 Jan 03:00:00" in text(client.get("/decisions?from=2027-01-15T03:00&to=2027-01-15T03:01"))
    assert "Nothing matches" in text(client.get("/decisions?from=2027-01-15T03:01"))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/?tol=bash", 400, "Did you mean `tool`?"),
        ("/?from=tuesday", 400, "is not a time"),
        ("/?to=0001-01-01", 400, "is not a time"),
        ("/decisions?page=0", 400, "is not a page number"),
        ("/by/1;select 1", 400, "no ranking by"),
        ("/?outcome=rejectd", 400, "Did you mean `rejected`?"),
        ("/?tool=' OR 1=1 --", 200, "Nothing matches"),
        ("/?label.a'b=%00&order=x'", 200, "Nothing matches"),
        ("/decisions/none", 404, "no decision"),
        ("/rollouts/none", 404, "no rollout"),
        ("/policies/..%2Fnear", 404, "is not saved here"),
        ("/elsewhere", 404, "no such page"),
    ],
)
def test_a_bad_url_gets_a_page_that_says_why(tmp_path, site, path, status, words):
    rejecting_gate(tmp_path).decide_call("a", {})
    (tmp_path / "near.json").write_text('{"v": 1, "digest": "", "stop_on": [], "rules": {}, "files": {}}')
    response = site(tmp_path).get(path)
    assert (response.status_code, words in response.text) == (status, True)


@pytest.mark.parametrize("path", ["/", "/export.csv", "/version", "/static/style.css"])
def test_it_answers_only_to_its_own_host_and_only_reads(simulated, site, path):
    client = site(simulated)
    assert client.get(path, headers={"Host": "127.0.0.1:8377"}).status_code == 200
    for host in ("other.example", "localhost.other.example", ""):
        assert client.get(path, headers={"Host": host}).status_code == 400
    assert client.post(path).status_code == 405


def test_an_empty_or_missing_folder_says_how_to_fill_it_and_stays_as_it_is(tmp_path, site):
    assert "holds no decisions" in text(site(tmp_path).get("/"))
    page = text(site(tmp_path / "new").get("/"))
    assert "does not exist" in page
    assert f"CALLGATE_LOG={tmp_path / 'new'}" in page
    assert list(tmp_path.iterdir()) == []


def test_an_export_holds_each_call_of_the_view_once(simulated, site):
    expected = {e["id"]: e for e in counting.events(simulated) if e["labels"]["env"] == "support" and "id" in e}
    client = site(simulated)
    rows = table(client.get("/export.csv?label.env=support"))
    assert sorted((row["id"], row["outcome"]) for row in rows) == sorted((i, e["outcome"]) for i, e in expected.items())
    assert {row["label.env"] for row in rows} == {"support"}
    records = [json.loads(line) for line in client.get("/export.jsonl?label.env=support").content.splitlines()]
    assert [record["id"] for record in records] == [row["id"] for row in rows]
    assert all(record.get("args") == expected[record["id"]].get("args") for record in records)
    assert "ask" not in {record["action"] for record in records}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\n=1", "＝1"])
def test_a_formula_stays_text_in_the_csv(tmp_path, site, name):
    rejecting_gate(tmp_path).rollout(labels={"note": name}).decide_call(name, {"text": 'a,"b"\r\n;=1'})
    [row] = table(site(tmp_path).get("/export.csv"))
    assert row["tool"] == row["label.note"] == f"'{name}"
    assert json.loads(row["args"]) == {"text": 'a,"b"\r\n;=1'}


def test_a_script_that_keeps_cookies_uses_the_plain_paths(site, tmp_path):
    client = site(tmp_path)
    del client.headers["Authorization"]
    assert client.get("/decisions").status_code == 403
    assert client.get("/?token=t&tool=bash").url == "http://localhost/?tool=bash"
    assert client.get("/decisions").status_code == 200
