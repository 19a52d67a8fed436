"""TLS and tokens on real servers."""

import json
import socket
import ssl

import grpc
import pytest

import linkwell
from commands import run_here
from servers import eventually, health_at, http_get, http_post, issue, serving

TOKEN, OTHER_TOKEN, WRONG_TOKEN = "first-0123456789abcdef", "second-0123456789abcdef", "x" * 20
REFLECTION = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"


def https_context(trusted, own=None):
    context = ssl.create_default_context(cafile=trusted["ca"])
    if own:
        context.load_cert_chain(own["cert"], own["key"])
    return context


def outcome(address, **credentials):
    with linkwell.connect(address, **credentials) as client:
        try:
            return len(client.predict_tail("e1", "r"))
        except linkwell.LinkwellError as error:
            return type(error).__name__


def http_outcome(url, context, **headers):
    try:
        return http_get(url, context, **headers)[0]
    except OSError:
        return "refused"


@pytest.fixture(scope="module")
def guarded(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "tokens").write_bytes(f"\ufeff{TOKEN} \r\n\r\n{OTHER_TOKEN}".encode())
    options = "--token-file", folder / "tokens", "--http-port", 0, "--log-format", "json"
    with serving(world.path, *options) as server:
        yield server


def test_every_method_needs_a_token_and_health_does_not(guarded):
    names = [f"/linkwell.v1.LinkPredictionService/{name}" for name in vars(guarded.stub)]
    for header in (None, f"Bearer {WRONG_TOKEN}", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN):
        metadata = header and [("authorization", header)]
        for name in (*names, *map(REFLECTION.format, ("v1", "v1alpha"))):
            call = guarded.channel.unary_unary(name).future(b"", metadata=metadata)
            assert call.code() == grpc.StatusCode.UNAUTHENTICATED
    assert health_at(guarded.address) == "SERVING"


def test_each_token_of_the_file_is_admitted_on_both_ports(guarded):
    tokens = TOKEN, f"{OTHER_TOKEN}\n", WRONG_TOKEN, None
    outcomes = [outcome(guarded.address, token=token) for token in tokens]
    assert outcomes == [10, 10, "AuthenticationError", "AuthenticationError"]
    metrics = f"{guarded.http}/metrics"
    assert http_get(metrics, Authorization=f"bearer {TOKEN}")[0] == 200
    assert http_get(metrics, Authorization=f"Bearer {WRONG_TOKEN}")[0] == 401
    assert [http_get(f"{guarded.http}/{p}")[0] for p in ("metrics", "x", "health")] == [
        401,
        404,
        200,
    ]


def test_json_calls_need_a_token_and_the_page_that_asks_for_one_does_not(guarded):
    for method in vars(guarded.stub):
        assert http_post(f"{guarded.http}/v1/{method}", {})[0] == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "graph.example"}
    assert http_post(f"{guarded.http}/v1/GetModelInfo", {}, **headers)[0] == 200
    assert http_get(f"{guarded.http}/")[0] == 200


def test_logs_are_json_and_hold_no_token_even_of_a_malformed_request(guarded):
    outcome(guarded.address, token=WRONG_TOKEN)
    with socket.create_connection(("127.0.0.1", int(guarded.http.split(":")[2]))) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    entries = [json.loads(line) for line in guarded.log.splitlines()]
    assert {tuple(entry) for entry in entries} == {("time", "level", "logger", "message")}
    assert TOKEN not in guarded.log
    assert WRONG_TOKEN not in guarded.log


def test_mutual_tls_admits_only_signed_clients_on_both_ports(world, tmp_path):
    own, clients, strangers = (issue(tmp_path / name) for name in ("own", "clients", "strangers"))
    tls = "--tls-cert", own["cert"], "--tls-key", own["key"], "--tls-client-ca", clients["ca"]
    with serving(world.path, *tls, "--http-port", 0, "--health-port", 0) as server:

        def outcomes(files):
            pair = {"tls_cert": files["cert"], "tls_key": files["key"]} if files else {}
            return (
                outcome(server.address, tls_ca=own["ca"], **pair),
                http_outcome(f"{server.http}/metrics", https_context(own, files)),
            )

        assert outcomes(clients) == (10, 200)
        assert outcomes(strangers) == outcomes(None) == ("UnavailableError", "refused")
        assert outcome(server.address) == "UnavailableError"
        assert http_outcome(f"{server.http.replace('https', 'http')}/health", None) == "refused"
        assert health_at(server.health_address) == "SERVING"

        clients["ca"].write_bytes(strangers["ca"].read_bytes())
        eventually(lambda: outcomes(strangers) == (10, 200))
        assert outcomes(clients) == ("UnavailableError", "refused")


def test_certificates_and_tokens_change_without_a_restart(world, tmp_path):
    old, new, tokens = issue(tmp_path / "old"), issue(tmp_path / "new"), tmp_path / "tokens"
    tokens.write_text(TOKEN)
    options = "--tls-cert", old["cert"], "--tls-key", old["key"], "--token-file", tokens
    with serving(world.path, *options, "--http-port", 0) as server:

        def outcomes(trusted, token):
            header = {"Authorization": f"Bearer {token}"}
            return (
                outcome(server.address, tls_ca=trusted["ca"], token=token),
                http_outcome(f"{server.http}/metrics", https_context(trusted), **header),
            )

        old["cert"].write_bytes(new["cert"].read_bytes())
        tokens.write_text("")
        eventually(lambda: server.log.count("the earlier content stays in use") == 2)
        assert outcomes(old, TOKEN) == (10, 200)
        old["key"].write_bytes(new["key"].read_bytes())
        tokens.write_text(OTHER_TOKEN)
        eventually(lambda: outcomes(new, OTHER_TOKEN) == (10, 200))
        assert outcomes(new, TOKEN) == ("AuthenticationError", 401)
        assert outcomes(old, OTHER_TOKEN) == ("UnavailableError", "refused")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_beyond_loopback_tls_alone_is_not_enough(world, tmp_path, host):
    files = issue(tmp_path)
    for options in ({}, {"tls_cert": files["cert"], "tls_key": files["key"]}):
        with pytest.raises(linkwell.InputError, match="--allow-unauthenticated"):
            linkwell.serve(world.path, host=host, port=0, **options)


def test_bad_credentials_are_refused_without_being_shown(world, tmp_path):
    files, other = issue(tmp_path), issue(tmp_path / "other")
    pair = {"tls_cert": files["cert"], "tls_key": files["key"]}
    (tmp_path / "short").write_text(f"{TOKEN}\nhunter2\n")
    (tmp_path / "empty").touch()
    for options, message in [
        ({"token_file": "hunter2"}, "cannot read the file that --token-file names"),
        ({"token_file": ""}, "cannot read the file that --token-file names"),
        ({"token_file": tmp_path / "short"}, "line 2 of --token-file is not a token"),
        ({"token_file": tmp_path / "empty"}, "holds no token"),
        ({"tls_cert": files["cert"]}, "needs both"),
        ({"tls_client_ca": files["ca"]}, "needs --tls-cert"),
        (pair | {"tls_key": other["key"]}, "a PEM certificate and its key"),
        (pair | {"tls_client_ca": tmp_path / "empty"}, "holds no PEM certificate"),
    ]:
        with pytest.raises(linkwell.InputError, match=message) as refusal:
            linkwell.serve(world.path, port=0, **options)
        assert "hunter2" not in str(refusal.value)


def test_the_flag_is_needed_also_when_the_host_comes_from_the_environment(world):
    done = run_here("serve", world.path, env={"LINKWELL_HOST": "0.0.0.0", "LINKWELL_PORT": "0"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "--allow-unauthenticated" in done.stderr
