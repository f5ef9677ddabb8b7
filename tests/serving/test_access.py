import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.serving.access import read_token
from t2t_avsd.serving.server import listen

TOKEN = "sixteen-letters-or-more"


@pytest.mark.parametrize(
    "headers, status",
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # Through a tunnel.
        ({"Host": "[::1]:8501", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_a_token_only_its_own_page_and_local_programs_get_in(client, headers, status):
    response = client.get("/v1/info", headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_a_link_from_another_site_opens_the_page_but_cannot_upload(client, clip_file):
    headers = {"Sec-Fetch-Site": "cross-site"}
    assert client.get("/", headers=headers).status_code == 200
    response = client.post("/v1/videos", content=clip_file.read_bytes(), headers=headers)
    assert response.status_code == 403


def test_a_token_guards_every_route_of_the_api(serve):
    with serve(token=TOKEN) as client:
        schema = client.get("/openapi.json").json()
        assert schema["security"] == [{"token": []}]
        assert client.get("/health").json() == {"status": "ok"}
        del schema["paths"]["/health"]
        assert len(schema["paths"]) > 5
        for path, methods in schema["paths"].items():
            for method in methods:
                assert client.request(method, path).status_code == 401
        for wrong in (TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", "Bearer é".encode()):
            assert client.get("/v1/info", headers={"Authorization": wrong}).status_code == 401
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": "models.example"}
        assert client.get("/v1/info", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_any_other_address_needs_a_token(host, monkeypatch):
    monkeypatch.delattr("socket.create_server")  # Should the check fail, nothing is opened.
    with pytest.raises(UserError, match="needs --token_file"):
        listen(host, 0, None)


def test_a_port_in_use_is_named(client):
    with pytest.raises(UserError, match=f"--port={client.base_url.port}"):
        listen("127.0.0.1", client.base_url.port, None)


def test_a_token_file_is_read_as_editors_save_it_unless_it_is_weak(tmp_path):
    path = tmp_path / "token"
    path.write_text(f"\ufeff{TOKEN}\r\n")
    assert read_token(path) == TOKEN
    for weak in ("", "secret\n"):
        path.write_text(weak)
        with pytest.raises(UserError, match="16 or more"):
            read_token(path)
