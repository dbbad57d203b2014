"""For compose.yaml: makes the secrets, once, and the files by which Airflow and boto3 find them.

They are files and not variables of an entry point, so that `docker compose exec` gets them too.
"""

import json
import secrets
import sys
from pathlib import Path


def write_keys(folder: Path) -> str:
    """Write the secrets that are missing and the files that use them. Return the password of the user admin."""
    key = {}
    for name in ("postgres", "redis", "s3", "jwt", "api", "fernet", "admin"):
        file = folder / name
        if not file.exists() or not file.read_text():
            # 32 random bytes in URL-safe base64, as Fernet wants them, and with a letter first.
            file.write_text(f"k{secrets.token_urlsafe(32)[1:]}=")
        key[name] = file.read_text()
    database = f"airflow:{key['postgres']}@postgres/airflow"
    files = {
        "passwords.json": json.dumps({"admin": key["admin"]}),
        "aws": f"[default]\naws_access_key_id = tfr-ops\naws_secret_access_key = {key['s3']}\n",
        "airflow.cfg": f"""\
[core]
fernet_key = {key["fernet"]}
simple_auth_manager_passwords_file = {folder / "passwords.json"}
[database]
sql_alchemy_conn = postgresql+psycopg2://{database}
[celery]
result_backend = db+postgresql+psycopg2://{database}
broker_url = redis://:{key["redis"]}@redis:6379/0
[api]
secret_key = {key["api"]}
[api_auth]
jwt_secret = {key["jwt"]}
""",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return key["admin"]


if __name__ == "__main__":
    print(f"Log in as admin with the password {write_keys(Path(sys.argv[1]))}")
