import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fitpath.inference.errors import InputError
from fitpath.reading.digest import compute_fingerprint
from fitpath.reading.load import load_table
from fitpath.settings import TableSettings

CLEAN = "x,town,y\n1234.5,b,10\n2.25,a,20\n,b,30\n"


def test_paths_are_expanded_and_suggested(load_content, tmp_path, monkeypatch):
    digest = load_content(CLEAN).digest
    monkeypatch.setenv("HOME", str(tmp_path))
    table = load_table(TableSettings(path="~/table.csv", target="y", drop=["x"]), "auto")
    assert (table.name, table.source) == ("table", str(tmp_path / "table.csv"))
    assert table.digest == digest != load_content(CLEAN.replace("30", "31")).digest
    with pytest.raises(InputError, match=r"Did you mean 'table\.csv'"):
        load_table(TableSettings(path="~/tabel.csv", target="y"), "auto")


def test_url_credentials_are_used_and_redacted(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == "Basic " + b64encode(b"me:secret").decode()
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(CLEAN.encode())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}/a.csv"
        table = load_table(
            TableSettings(path=f"http://me:secret@{address}?t=1", target="y"), "auto"
        )
        with pytest.raises(InputError, match="HTTP 401") as error:
            compute_fingerprint(
                TableSettings(path=f"http://you:secret@{address}?secret", target="y")
            )
        server.shutdown()
    assert (table.source, table.name, len(table)) == (f"http://{address}", "a", 3)
    assert "secret" not in str(error.value)
