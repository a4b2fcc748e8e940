#!/usr/bin/env python3
"""Uses the page of ecosystem/examples/board in headless Chromium, and then drains its server.

Usage: browser.py BOARD_EXECUTABLE. .ci/ecosystem runs it beside PostgreSQL, in a network namespace.
"""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 60
MARKUP = "<img src=x onerror=alert(1)>"
CONTENT = b"<script>alert(1)</script>" * 40_000


def wait_for(probe):
    """Returns the first true value of `probe`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def server(command, log, announcement):
    """Runs a server, and yields it with the port that it announces. A failure prints its log."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process, int(wait_for(lambda: re.search(announcement, log.read_text()))[1])
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            process.kill()


def request(port, method, path, body=None, headers={}):
    conn = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    conn.request(method, path, body, headers)
    return conn.getresponse()


class Browser:
    """A Chromium with a profile of its own, driven by WebDriver."""

    def __init__(self, driver_port, url):
        self.port, self.session = driver_port, "/session"
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        options = {"goog:chromeOptions": {"args": flags}, "timeouts": {"implicit": PATIENCE * 500}}
        self.session += "/" + self.call("", capabilities={"alwaysMatch": options})["sessionId"]
        self.call("/url", url=url)

    def call(self, path, method="POST", **parameters):
        body = json.dumps(parameters) if method == "POST" else None
        response = request(self.port, method, self.session + path, body)
        value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def close(self):
        self.call("", "DELETE")

    def find(self, selector):
        """Waits for an element, and returns its path."""
        [element] = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{element}"

    def text(self, selector):
        return self.call(self.find(selector) + "/text", "GET")

    def submit(self, button, **fields):
        button = self.find(f"{button}:enabled")
        for name, text in fields.items():
            field = self.find(f"[name={name}]")
            self.call(field + "/clear")
            self.call(field + "/value", text=text)
        self.call(button + "/click")


def log_in(ann, bob):
    """Returns the field that carries Ann's cookie."""
    form = "#account:not([hidden])"
    ann.submit(f"{form} #signup", name="ann", password="correct horse")
    ann.submit("main:not([hidden]) #logout")
    ann.submit(f"{form} #login", name="ann", password="wrong horse")
    assert ann.text("#status:not(:empty)") == "That password is wrong."
    ann.submit(f"{form} #login", name="ann", password="correct horse")
    bob.submit(f"{form} #signup", name="ann", password="battery staple")
    assert bob.text("#status:not(:empty)") == "That name is taken."
    bob.submit(f"{form} #signup", name="bob", password="battery staple")

    ann.find("main:not([hidden])")
    [cookie] = ann.call("/cookie", "GET")
    assert cookie["httpOnly"] and cookie["secure"] and cookie["sameSite"] == "Lax", cookie
    return {"Cookie": f"{cookie['name']}={cookie['value']}"}


def chat(ann, bob):
    bob.find("#say button:enabled")
    ann.submit("#say button", text=MARKUP)
    assert ann.text("#chat li") == bob.text("#chat li") == f"ann: {MARKUP}"


def upload(ann, bob, folder, port, cookie):
    file = folder / f"{MARKUP}.html"
    file.write_bytes(CONTENT)
    events = request(port, "GET", "/events", headers=cookie)
    ann.submit("#upload button", file=str(file))
    assert json.loads(events.readline().removeprefix(b"data: "))["name"] == file.name
    assert bob.text("#files li") == f"ann: {file.name}"

    download = request(port, "GET", "/files/1", headers=cookie)
    assert download.headers["Content-Disposition"] == "attachment"
    assert download.read() == CONTENT


def check_what_the_page_cannot_show(port, cookie):
    script = request(port, "GET", "/app.js", headers={"Accept-Encoding": "gzip"})
    assert script.headers["Content-Encoding"] == "gzip"
    for path in ["/files", "/files/1", "/events", "/chat"]:
        assert request(port, "GET", path).status == 401, path

    other_site = cookie | {"Origin": "https://other.test"}
    assert request(port, "POST", "/logout", headers=other_site).status == 403
    upgrade = {"Connection": "upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert request(port, "GET", "/chat", headers=other_site | upgrade).status == 403
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert request(port, "POST", "/login", "name=" + "a" * 5000, form).status == 413


def drain(bob, board, port, cookie):
    """An upload that is under way at SIGTERM is finished. Streams and chats are ended cleanly."""
    events = request(port, "GET", "/events", headers=cookie)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="late"\r\n\r\nx\r\n--b--\r\n'
    fields = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": len(body)}
    late = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    late.request("POST", "/files", headers=cookie | fields | {"Expect": "100-continue"})
    assert late.sock.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) == b"HTTP/1.1 100"

    board.terminate()
    assert "(1001)" in bob.text("#status:not(:empty)")
    events.read()
    late.send(body)
    assert late.getresponse().status == 201
    assert board.wait(PATIENCE) == 0


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Chromium could reach a network"
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory()))
        command, log = [sys.argv[1], folder / "uploads", "127.0.0.1:0"], folder / "board.log"
        board, port = enter(server(command, log, r"listening on .*:(\d+)\n"))
        command, started = ["chromedriver", "--port=0"], r"successfully on port (\d+)\."
        _, driver_port = enter(server(command, folder / "driver.log", started))
        url = f"http://127.0.0.1:{port}/"
        ann, bob = (enter(contextlib.closing(Browser(driver_port, url))) for _ in range(2))

        cookie = log_in(ann, bob)
        chat(ann, bob)
        upload(ann, bob, folder, port, cookie)
        check_what_the_page_cannot_show(port, cookie)
        drain(bob, board, port, cookie)
        assert 'method=POST path="/login" status=401' in log.read_text()
        assert "panicked" not in log.read_text()
    print("the board works in Chromium")


main()
