import pytest

from fitpath.reading.location import redact_location
from fitpath.tracking.secrets import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://ann:s3cret@db/runs", "postgresql://db/runs"),
        ("at https://ann:p@ss/w0rd@host:5000/x, and so", "at https://host:5000/x, and so"),
        ("https://token@host/a.csv?sig=abc&se=1 failed", "https://host/a.csv failed"),
        ("Server=db;Pwd=s3cret;", "Server=db;Pwd=***;"),
        ("http://host:5000/a@b.csv", "http://host:5000/a@b.csv"),
        ("/data/what?.csv", "/data/what?.csv"),
    ],
)
def test_credentials_are_removed_from_text(text, expected):
    assert redact(text) == expected


def test_secret_keys_of_a_config_are_masked():
    config = {"data": {"api_key": "k", "db_password": 1, "tokens": 3, "urls": ["ftp://a:b@c"]}}
    assert redact(config) == {
        "data": {"api_key": "***", "db_password": "***", "tokens": 3, "urls": ["ftp://c"]}
    }


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("https://host/tables@2/a.csv", "https://host/tables@2/a.csv"),
        ("https://host/my table.csv?sig=s3cret", "https://host/my%20table.csv"),
        ("https://ann:s3 cr?et@host/a.csv", "https://host/a.csv"),
    ],
)
def test_a_data_address_is_logged_alike_as_param_and_as_source(path, expected):
    assert redact({"path": path})["path"] == redact_location(path) == expected
