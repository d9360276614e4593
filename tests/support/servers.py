"""What a hospital puts around the monitor: nginx, rsyslog and an OpenID Connect provider."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from testbed.ports import free_port
from testbed.service import eventually
from tests.support.certificates import self_signed

PROXY_ADDRESS = "127.0.0.2"


@contextmanager
def _serving(words, port, log):
    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("a") as out, subprocess.Popen(words, stdout=out, stderr=out) as process:
        try:
            eventually(listens, what=log.read_text)
            yield process
        finally:
            process.kill()


def nginx(folder, port, tls, upstream):
    """Ends TLS for `upstream`, which it reaches from `PROXY_ADDRESS`."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (config := folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{
            access_log off; {"".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {tls["certificate"]}; ssl_certificate_key {tls["private_key"]};
                client_max_body_size 0;
                location / {{
                    proxy_pass {upstream}; proxy_bind {PROXY_ADDRESS};
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                    proxy_set_header X-Forwarded-Proto $scheme;
                }}
            }}
        }}""")
    return _serving(["/usr/sbin/nginx", "-e", "stderr", "-c", config], port, folder / "nginx.log")


class Rsyslog:
    """Takes TLS from the holder of one certificate. `settings` is our `[syslog]` table."""

    def __init__(self, folder):
        self._folder, self._port, self._file = folder, free_port(), folder / "audit.log"
        self._tls, self._ours = self_signed(folder, "siem"), self_signed(folder, "coread")
        tls = self._ours | {"trusted": self._tls["certificate"]}
        self.settings = {"host": "127.0.0.1", "port": self._port, "tls": tls}

    def running(self):
        fields = "%syslogfacility%.%syslogseverity% %app-name% %msgid% %msg%"
        (config := self._folder / "rsyslog.conf").write_text(f"""
            global(workDirectory="{self._folder}"
                   defaultNetstreamDriverCAFile="{self._ours["certificate"]}"
                   defaultNetstreamDriverCertFile="{self._tls["certificate"]}"
                   defaultNetstreamDriverKeyFile="{self._tls["private_key"]}")
            module(load="imtcp" streamDriver.name="ossl" streamDriver.mode="1"
                   streamDriver.authMode="x509/certvalid")
            template(name="fields" type="string" string="{fields}\\n")
            ruleset(name="audit") {{ action(type="omfile" file="{self._file}" template="fields") }}
            input(type="imtcp" address="127.0.0.1" port="{self._port}" ruleset="audit")""")
        words = ["/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", config]
        return _serving(words, self._port, self._folder / "rsyslog.log")

    def lines(self):
        whole = self._file.read_text().split("\n")[:-1] if self._file.exists() else []
        assert all(line.startswith("13.5 coread audit {") for line in whole), whole
        return [json.loads(line.split(" ", 3)[3]) for line in whole]


class OidcProvider:
    """`people` gives each subject's claims. `settings` begins our `[monitor.sso]` table."""

    def __init__(self, folder, monitor_urls, people):
        self._folder, self._port, self._file = folder, free_port(), folder / "provider.json"
        tls = self_signed(folder, "provider")
        client = {"client_id": "coread", "client_secret": "a secret: 100% +/&"}
        self.settings = client | {
            "issuer": f"https://127.0.0.1:{self._port}",
            "tls": {"trusted": tls["certificate"]},
        }
        callbacks = [f"{url}/login/sso/callback" for url in monitor_urls]
        library = Path(sys.prefix, "npm/node_modules/oidc-provider/lib/index.js")
        self._values = {"library": library, "port": self._port, "tls": tls}
        self._values["clients"] = [client | {"redirect_uris": callbacks}]
        self.know(people)

    def know(self, people):
        self._file.write_text(json.dumps(self._values | {"people": people}, default=str))

    def running(self):
        words = ["node", Path(__file__).with_name("oidc_provider.mjs"), self._file]
        return _serving(words, self._port, self._folder / "provider.log")
