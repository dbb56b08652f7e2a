import pytest


@pytest.mark.parametrize(("value", "expected"), [("secret\n", "secret"), (" \n", None)])
def test_token_from_the_environment_is_stripped(run_cli, monkeypatch, value, expected):
    tokens = []
    monkeypatch.setenv("LOOKONCE_TOKEN", value)
    monkeypatch.setattr("lookonce.server.runner.run_server", lambda detector, token: tokens.append(token))
    assert run_cli("serve").exit_code == 0 and tokens == [expected]
